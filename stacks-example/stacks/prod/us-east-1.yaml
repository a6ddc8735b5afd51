import:
  - ./_defaults
  - mixins/us-east-1

components:
  terraform:
    vpc:
      metadata:
        component: vpc/1.0.0
      vars:
        cidr: 10.4.0.0/16
