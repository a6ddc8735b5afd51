runs-on: ubuntu-latest
steps:
