- |
  @INSTALL_TERRAFORM@
  export PATH="$tools/bin:$PATH"
