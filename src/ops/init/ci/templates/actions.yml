# Written by `vend init --ci @FORGE@`. Set the variables VEND_URL and VEND_SHA256, or VEND_GIT_URL.
name: vend

on:
  pull_request:
  @MERGE_QUEUE@
  schedule:
    - cron: "17 6 * * 1-5"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: vend-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    if: github.event_name != 'schedule'
    @RUNNER@
      # Lockstep is judged by all of the history.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      @SET_UP@
      @CHECK@

  # Fails once a stage is past `check.max_versions_behind` or `check.max_days_behind` in vend.yaml.
  divergence:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    @RUNNER@
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      @SET_UP@
      - name: Check divergence
        run: |
          @VEND@ check@FORMAT@
