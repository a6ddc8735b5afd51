- name: Install terragrunt
  env:
    TERRAGRUNT_VERSION: ${{ vars.TERRAGRUNT_VERSION }}
    TERRAGRUNT_MIRROR: ${{ vars.TERRAGRUNT_MIRROR }}
  run: |
    @INSTALL_TERRAGRUNT@
    echo "$tools/bin" >>"$GITHUB_PATH"
