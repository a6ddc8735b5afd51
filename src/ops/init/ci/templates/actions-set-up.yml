- uses: actions/cache@v4
  with:
    path: ${{ runner.temp }}/vend
    key: vend-${{ runner.arch }}-${{ github.job }}-${{ vars.VEND_SHA256 }}${{ vars.VEND_REF }}-${{ github.sha }}
    restore-keys: |
      vend-${{ runner.arch }}-${{ github.job }}-${{ vars.VEND_SHA256 }}${{ vars.VEND_REF }}-
- name: Install vend
  env:
    VEND_URL: ${{ vars.VEND_URL }}
    VEND_SHA256: ${{ vars.VEND_SHA256 }}
    VEND_GIT_URL: ${{ vars.VEND_GIT_URL }}
    VEND_REF: ${{ vars.VEND_REF }}
  run: |
    @INSTALL_VEND@
    echo "$tools/bin" >>"$GITHUB_PATH"
    echo "VEND_CACHE_DIR=@CACHE@/cache" >>"$GITHUB_ENV"
