import:
  - catalog/*

vars:
  stage: dev
