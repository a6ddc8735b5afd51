# Written by vend: each call runs the copy that vend.lock names. Do not edit.

module "roles" {
  source = "../../../../.vend/modules/map-1.0.0-b6ea6c84b50b2c56/roles"
}
