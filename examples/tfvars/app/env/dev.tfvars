name        = "dev"
vpc_version = "v1.0.0"
