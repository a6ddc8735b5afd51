module "disk" {
  source = "./_vend_modules/disk"
}

module "label" {
  source = "./_vend_modules/label"
  # vend: version = "~> 1.0"
  name = "web"
}
