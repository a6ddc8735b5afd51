components:
  terraform:
    vpc:
      metadata:
        # The name keeps the state key the same whichever folder is pinned.
        name: vpc
      vars:
        nat_gateways: 1
