runs-on: @RUNNER_LABEL@
container:
  image: rust:1
steps:
  - name: Install Node.js, which actions run on
    run: command -v node || (apt-get update && apt-get install -y nodejs)
