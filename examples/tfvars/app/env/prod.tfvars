name        = "prod"
vpc_version = "v1.0.0"
