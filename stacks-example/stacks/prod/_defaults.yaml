import:
  - catalog/*

vars:
  stage: prod
