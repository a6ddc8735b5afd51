terraform {
  required_version = "~> 1.6"
}

module "vpc" {
  source = "git::https://git.example.com/acme/modules.git//vpc?ref=v1.0.0"
  name   = "staging"
}

module "app" {
  source = "../../modules/app"
  vpc    = module.vpc.name
}
