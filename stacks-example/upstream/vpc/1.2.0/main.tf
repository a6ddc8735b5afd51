variable "cidr" {
  type = string
}

variable "nat_gateways" {
  type    = number
  default = 1
}

variable "ipv6" {
  type    = bool
  default = false
}

variable "flow_logs" {
  type    = bool
  default = true
}

resource "terraform_data" "vpc" {
  input = { cidr = var.cidr, nat_gateways = var.nat_gateways, ipv6 = var.ipv6, flow_logs = var.flow_logs }
}

output "vpc_id" {
  value = terraform_data.vpc.id
}
