variable "vpc" {
  type = string
}

resource "terraform_data" "app" {
  input = var.vpc
}
