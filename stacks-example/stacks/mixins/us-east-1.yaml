vars:
  region: us-east-1
  environment: ue1
