# Written by `vend init --ci github`. Set the repository variable VEND_GIT_URL to where vend is built from.
name: vend

on:
  pull_request:
  merge_group:
  schedule:
    - cron: "17 6 * * 1-5"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      # For a pull request this is the merged tree. Lockstep is judged by all of the history.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install vend
        env:
          VEND_GIT_URL: ${{ vars.VEND_GIT_URL }}
        run: command -v vend || cargo install --locked --git "${VEND_GIT_URL:?set this repository variable}" vend
      - name: Check the change
        if: github.event_name != 'schedule'
        run: |
          @VEND@ check --base HEAD^1 --format github
      # Fails once a stage is past `check.max_versions_behind` or `check.max_days_behind` in vend.yaml.
      - name: Check divergence
        if: github.event_name == 'schedule'
        run: |
          @VEND@ check --format github
