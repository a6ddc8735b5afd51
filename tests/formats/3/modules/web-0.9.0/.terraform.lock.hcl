provider "registry.terraform.io/acme/thing" {
  version = "1.0.0"
}
