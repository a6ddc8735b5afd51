components:
  terraform:
    database:
      metadata:
        name: database
        # Shared by every stack that has no pin of its own.
        component: database/2.0.0
      vars:
        vpc_id: !terraform.output vpc vpc_id
