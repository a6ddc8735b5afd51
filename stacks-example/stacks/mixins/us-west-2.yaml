vars:
  region: us-west-2
  environment: uw2
