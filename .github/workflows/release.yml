# A tag such as v0.1.0 becomes a release, with a binary and its checksum for each platform.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build for Linux
        if: runner.os == 'Linux'
        run: scripts/static-binary dist
      - name: Build for macOS
        if: runner.os == 'macOS'
        run: |
          cargo build --locked --release
          name="vend-macos-$(uname -m)"
          mkdir dist
          cp target/release/vend "dist/$name"
          cd dist
          shasum -a 256 "$name" >"$name.sha256"
      - name: Hold the tag to the version
        run: test "$(dist/vend-*-"$(uname -m)" --version)" = "vend ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
