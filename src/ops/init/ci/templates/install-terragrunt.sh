version="${TERRAGRUNT_VERSION:-@TERRAGRUNT_VERSION@}"
tools="@CACHE@/tools/terragrunt-$version"
if [ ! -x "$tools/bin/terragrunt" ]; then
  release="${TERRAGRUNT_MIRROR:-@TERRAGRUNT_RELEASES@}/@TERRAGRUNT_TAG@"
  binary="terragrunt_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')"
  mkdir -p "$tools/bin"
  (
    cd "$tools"
    curl --fail --silent --show-error --location --retry 3 --remote-name-all "$release/$binary" "$release/SHA256SUMS"
    grep " $binary\$" SHA256SUMS | sha256sum -c -
    install -m 755 "$binary" bin/terragrunt
    rm "$binary"
  )
fi
