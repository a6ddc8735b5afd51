- name: Install @TERRAFORM@
  env:
    TERRAFORM_VERSION: ${{ vars.TERRAFORM_VERSION }}
    TERRAFORM_MIRROR: ${{ vars.TERRAFORM_MIRROR }}
  run: |
    @INSTALL_TERRAFORM@
    echo "$tools/bin" >>"$GITHUB_PATH"
