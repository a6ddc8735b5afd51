terraform:
  backend_type: s3
  backend:
    s3:
      bucket: acme-state
      key: terraform.tfstate
      region: us-east-1
