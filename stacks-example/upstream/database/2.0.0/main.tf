variable "vpc_id" {
  type = string
}

resource "terraform_data" "database" {
  input = { vpc_id = var.vpc_id, engine = "postgres-16.3" }
}
