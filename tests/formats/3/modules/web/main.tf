module "disk" {
  source = "../disk"
}

module "label" {
  source  = "registry.test/acme/label/null"
  version = "~> 1.0"
  name    = "web"
}
