atmos: config/atmos.yaml
stages:
  - dev
  - name: uat
    stacks: ["legacy/*"]
    soak: 2d
  - name: prod
    plan: true
    gates:
      - ./smoke
      - run: ./load
        timeout: 30m
  - name: sandbox
    ordered: false
lockstep: previous-stage
ignore: ["stacks/experiments/**"]
platforms: [linux_amd64]
terraform: tofu
signatures:
  - source: example.invalid/**
    allowed_signers: keys/allowed_signers
release:
  allow_apply: true
history:
  markdown: changes
check:
  max_versions_behind: 3
  max_days_behind: 30
  rules:
    hotfix: error
    stale-page: off
    unstable-state: warning
  exceptions:
    - rule: hotfix
      component: vpc
      stack: prod/*
      file: stacks/**
      reason: Agreed until March
rollout:
  canaries: ["*-canary"]
  forge: forgejo
  api: https://example.invalid/api/v1
  token_env: VEND_TOKEN
  status: apply
  projects:
    - repository: https://example.invalid/acme/network.git
      path: infra
