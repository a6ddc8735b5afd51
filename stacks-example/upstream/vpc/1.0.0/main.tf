variable "cidr" {
  type = string
}

variable "nat_gateways" {
  type    = number
  default = 1
}

resource "terraform_data" "vpc" {
  input = { cidr = var.cidr, nat_gateways = var.nat_gateways }
}

output "vpc_id" {
  value = terraform_data.vpc.id
}
