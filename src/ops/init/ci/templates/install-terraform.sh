version="${TERRAFORM_VERSION:-@TERRAFORM_VERSION@}"
tools="@CACHE@/tools/@TERRAFORM@-$version"
if [ ! -x "$tools/bin/@TERRAFORM@" ]; then
  release="${TERRAFORM_MIRROR:-@TERRAFORM_RELEASES@}/@TERRAFORM_TAG@"
  archive="@TERRAFORM@_${version}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').zip"
  mkdir -p "$tools"
  (
    cd "$tools"
    curl --fail --silent --show-error --location --retry 3 --remote-name-all \
      "$release/$archive" "$release/@TERRAFORM@_${version}_SHA256SUMS"
    grep " $archive\$" "@TERRAFORM@_${version}_SHA256SUMS" | sha256sum -c -
    unzip -q -o "$archive" @TERRAFORM@ -d bin
    rm "$archive"
  )
fi
