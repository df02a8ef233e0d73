name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    needs: test
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Check that the manifest names the repository, for cargo binstall
        run: grep -q '^repository' crates/inspan/Cargo.toml
      - run: rustup update stable
      - run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.1 ziglang==0.15.2
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean --skip=publish
        env:
          REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
      - run: |
          mkdir files
          cp target/dist/*.tar.gz target/dist/SHA256SUMS target/dist/homebrew/inspan.rb target/release-files/install.sh files
      - uses: actions/upload-artifact@v4
        with:
          name: files
          path: files

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    # As in CI, macOS must not hold up a release until inspan is known to work there.
    continue-on-error: ${{ startsWith(matrix.runner, 'macos') }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: files
      - run: |
          INSPAN_DOWNLOADS="file://$PWD" INSPAN_PREFIX="$RUNNER_TEMP" sh install.sh
          test "$("$RUNNER_TEMP/bin/inspan" --version)" = "inspan ${GITHUB_REF_NAME#v}"
          "$RUNNER_TEMP/bin/inspan" demo

  publish:
    needs: try
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: files
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
