import:
  - ./_defaults
  - mixins/us-west-2

components:
  terraform:
    vpc:
      metadata:
        component: vpc/1.0.0
      vars:
        cidr: 10.5.0.0/16
