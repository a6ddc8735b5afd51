module "label" {
  source = "registry.test/acme/label/null"
  version = "~> 1.0"
}
