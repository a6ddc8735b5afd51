include "common" {
  path   = find_in_parent_folders("common.hcl")
  expose = true
}

terraform {
  source = "${include.common.locals.modules}//vpc?ref=v1.0.0"
}

inputs = {
  name = "staging"
}
