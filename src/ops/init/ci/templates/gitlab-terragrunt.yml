- |
  @INSTALL_TERRAGRUNT@
  export PATH="$tools/bin:$PATH"
