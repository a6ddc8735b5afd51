import:
  - catalog/*

vars:
  stage: staging
