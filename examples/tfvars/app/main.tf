terraform {
  required_version = "~> 1.15"
}

variable "name" {
  type = string
}

# For OpenTofu 1.8 or later, leave `const` out.
variable "vpc_version" {
  type  = string
  const = true
}

module "vpc" {
  source = "git::https://git.example.com/acme/modules.git//vpc?ref=${var.vpc_version}"
  name   = var.name
}
