# Written by `vend init --ci forgejo`. Set the repository variable VEND_GIT_URL to where vend is built from.
name: vend

on:
  pull_request:
  schedule:
    - cron: "17 6 * * 1-5"

jobs:
  check:
    runs-on: docker
    container:
      image: rust:1
    steps:
      - name: Install Node.js, which the checkout action runs on
        run: command -v node || (apt-get update && apt-get install -y nodejs)
      # Lockstep is judged by all of the history.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install vend
        env:
          VEND_GIT_URL: ${{ vars.VEND_GIT_URL }}
        run: command -v vend || cargo install --locked --git "${VEND_GIT_URL:?set this repository variable}" vend
      # Two changes that each pass can fail together, so the merged tree is what counts.
      - name: Check the change
        if: github.event_name != 'schedule'
        env:
          TARGET: ${{ github.base_ref }}
        run: |
          change="$(git rev-parse HEAD)"
          git checkout --quiet --detach "origin/$TARGET"
          git -c user.name=vend -c user.email=vend@localhost merge --quiet --no-ff --no-edit "$change"
          @VEND@ check --base "origin/$TARGET"
      # Fails once a stage is past `check.max_versions_behind` or `check.max_days_behind` in vend.yaml.
      - name: Check divergence
        if: github.event_name == 'schedule'
        run: |
          @VEND@ check
