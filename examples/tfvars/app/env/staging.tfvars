name        = "staging"
vpc_version = "v1.0.0"
