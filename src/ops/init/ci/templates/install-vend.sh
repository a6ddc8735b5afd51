tools="@CACHE@/tools/${VEND_SHA256:-${VEND_REF:-v@VERSION@}}"
mkdir -p "$tools/bin"
echo '*' >"@CACHE@/.gitignore"
if [ -n "${VEND_SHA256:-}" ] && ! echo "$VEND_SHA256  $tools/bin/vend" | sha256sum -c - >/dev/null 2>&1; then
  rm -f "$tools/bin/vend"
fi
if [ -x "$tools/bin/vend" ]; then
  echo "vend is in the cache"
elif [ -n "${VEND_URL:-}" ]; then
  curl --fail --silent --show-error --location --retry 3 --output "$tools/vend" "$VEND_URL"
  echo "${VEND_SHA256:?set it to the checksum of VEND_URL}  $tools/vend" | sha256sum -c -
  install -m 755 "$tools/vend" "$tools/bin/vend"
elif [ -n "${VEND_GIT_URL:-}" ] || ! command -v vend; then
  cargo install --locked --root "$tools" --rev "${VEND_REF:-v@VERSION@}" \
    --git "${VEND_GIT_URL:?set VEND_URL and VEND_SHA256, or VEND_GIT_URL}" vend
fi
