components:
  terraform:
    vpc:
      metadata:
        component: vpc/2.0.0+p1
