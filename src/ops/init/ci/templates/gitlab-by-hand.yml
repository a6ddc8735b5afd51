- if: $CI_PIPELINE_SOURCE == "web"
  when: manual
  allow_failure: true
