module "roles" {
  source = "../map/roles"
}
