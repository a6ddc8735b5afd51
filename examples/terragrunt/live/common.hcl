locals {
  modules = "git::https://git.example.com/acme/modules.git"
}
