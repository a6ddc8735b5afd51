# Written by `vend init --ci gitlab`. Set the CI/CD variables VEND_URL and VEND_SHA256, or VEND_GIT_URL.
# A schedule starts the divergence and train jobs, or only the one that its variable VEND_JOB names.
.vend:
  stage: @STAGE@
  needs: []
  image: rust:1
  inherit:
    default: [tags]
  variables:
    # Lockstep is judged by all of the history.
    GIT_DEPTH: "0"
    VEND_CACHE_DIR: @CACHE@/cache
  cache:
    key: $CI_JOB_NAME_SLUG
    paths: [.vend-ci]
    when: always
  before_script:
    - |
      @INSTALL_VEND@
      export PATH="$tools/bin:$PATH"
    - |
      # In a fork's pipeline `origin` is the fork, whose branches and receipts do not count.
      project="${CI_MERGE_REQUEST_PROJECT_URL:-$CI_PROJECT_URL}.git"
      login='!f() { echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"; }; f'
      fetch() { git -c "credential.helper=$login" fetch --quiet --prune "$project" "$@"; }
      fetch '+refs/heads/vend-applied*:refs/remotes/origin/vend-applied*'

# Two changes that each pass can fail together, so the merged tree is what counts.
vend-check:
  extends: .vend
  interruptible: true
  rules:
    - if: @CHECK_RULE@
    @BY_HAND@
  script:
    - |
      TARGET="${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-$CI_DEFAULT_BRANCH}"
      fetch "+refs/heads/$TARGET:refs/remotes/origin/$TARGET"
      @CHECK_MERGED@

# Fails once a stage is past `check.max_versions_behind` or `check.max_days_behind` in vend.yaml.
vend-divergence:
  extends: .vend
  resource_group: vend-divergence
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $VEND_JOB != "train"
    @BY_HAND@
  script:
    - |
      @VEND@ check

# It pushes and opens merge requests with the token in the CI/CD variable @TOKEN@.
vend-train:
  extends: .vend
  resource_group: vend-train
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $VEND_JOB != "divergence"
    @BY_HAND@
  script:
    @TERRAFORM_STEP@
    @TERRAGRUNT_STEP@
    - |
      if [ -z "${@TOKEN@:-}" ]; then
        echo "No train runs until the CI/CD variable @TOKEN@ is set"
        exit 0
      fi
      @TRAIN@
