components:
  terraform:
    vpc:
      metadata:
        component: vpc/3.0.0+p1
