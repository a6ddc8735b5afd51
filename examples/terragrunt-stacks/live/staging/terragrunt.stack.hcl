unit "vpc" {
  source = "git::https://git.example.com/acme/modules.git//units/vpc?ref=v1.0.0"
  path   = "vpc"

  # The unit hands `version` on to its module's source, so both move together.
  values = {
    version = "v1.0.0"
    name    = "staging"
  }
}
