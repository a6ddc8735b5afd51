name: Set up vend
description: Downloads a vend binary, holds it to its checksum, and puts it on the PATH

inputs:
  version:
    description: The tag of a release, such as v0.1.0. By default it is the ref by which the workflow names this action.
  sha256:
    description: The binary's checksum. Without it, the checksum that is published beside the binary is used.
  url:
    description: The address of a binary, instead of a release of this action's repository.

runs:
  using: composite
  steps:
    - shell: bash
      env:
        SERVER: ${{ github.server_url }}
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ inputs.version || github.action_ref }}
        SHA256: ${{ inputs.sha256 }}
        URL: ${{ inputs.url }}
      run: |
        system="$(uname -s | sed 's/Linux/linux/; s/Darwin/macos/')"
        url="${URL:-$SERVER/$REPOSITORY/releases/download/$VERSION/vend-$system-$(uname -m)}"
        dir="$(mktemp -d "$RUNNER_TEMP/vend.XXXXXX")"
        download() {
          curl --fail --silent --show-error --location --retry 3 --output "$dir/$1" "$2" || {
            echo "::error::Cannot download $2. If the workflow names this action by a commit, set its input 'version' to a release."
            exit 1
          }
        }
        download vend "$url"
        if [ -z "$SHA256" ]; then
          download checksum "$url.sha256"
          SHA256="$(cut -d' ' -f1 "$dir/checksum")"
        fi
        if [ "$system" = macos ]; then check='shasum -a 256'; else check=sha256sum; fi
        echo "$SHA256  $dir/vend" | $check -c -
        chmod 755 "$dir/vend"
        echo "$dir" >>"$GITHUB_PATH"
