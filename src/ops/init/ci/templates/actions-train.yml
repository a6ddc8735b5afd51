# Written by `vend init --ci @FORGE@`. It pushes and opens pull requests with the secret @SECRET@.
name: vend train

on:
  schedule:
    - cron: "23 * * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: vend-train
  cancel-in-progress: false

jobs:
  train:
    @RUNNER@
      # Only the settings are read here. vend works in a clone of its own.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      @SET_UP@
      @TERRAFORM_STEP@
      @TERRAGRUNT_STEP@
      - name: Take the steps that are due
        env:
          @TOKEN@: ${{ secrets.@SECRET@ }}
        run: |
          if [ -z "$@TOKEN@" ]; then
            echo "::warning::No train runs until the secret @SECRET@ is set"
            exit 0
          fi
          @TRAIN@
