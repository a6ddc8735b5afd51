
# Reads its token from the CI/CD variable @TOKEN@. Exit code 3 means that a rollout is waiting.
vend-rollout:
  extends: .vend
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - |
      @VEND@ rollout --resume --mode apply || [ $? = 3 ]
