module "web" {
  source = "../../modules/web-1.0.0"
}
