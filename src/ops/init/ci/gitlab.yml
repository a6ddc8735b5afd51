# Written by `vend init --ci gitlab`. Set the CI/CD variable VEND_GIT_URL to where vend is built from.
.vend:
  image: rust:1
  variables:
    # Lockstep is judged by all of the history.
    GIT_DEPTH: "0"
  before_script:
    - command -v vend || cargo install --locked --git "${VEND_GIT_URL:?set this CI/CD variable}" vend

# Two changes that each pass can fail together, so the merged tree is what counts.
vend-check:
  extends: .vend
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - git fetch --quiet origin '+refs/heads/vend-applied*:refs/remotes/origin/vend-applied*'
    - |
      change="$(git rev-parse HEAD)"
      git fetch --quiet origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
      target="$(git rev-parse FETCH_HEAD)"
      git checkout --quiet --detach "$target"
      git -c user.name=vend -c user.email=vend@localhost merge --quiet --no-ff --no-edit "$change"
      @VEND@ check --base "$target"

# Fails once a stage is past `check.max_versions_behind` or `check.max_days_behind` in vend.yaml.
vend-divergence:
  extends: .vend
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - git fetch --quiet origin '+refs/heads/vend-applied*:refs/remotes/origin/vend-applied*'
    - |
      @VEND@ check
