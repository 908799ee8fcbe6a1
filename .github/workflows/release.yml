name: Release

# `cargo xtask release` makes the tag and publishes the crates. This attaches the binaries.
on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        # The image's glibc is older than the runner's, so the binary runs on more systems.
        include:
          - { os: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { os: macos-15 }
          - { os: macos-15-intel }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Rust
        if: runner.os == 'macOS'
        run: |
          rustup toolchain install 1.95 --profile minimal --no-self-update
          rustup default 1.95
      - name: Trust the checkout, which belongs to a user outside the container
        if: runner.os == 'Linux'
        run: git config --global --add safe.directory "$PWD"
      - run: cargo xtask dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}
          # Finds nothing if the tag is not the crates' version.
          path: target/dist/agentcore-${{ github.ref_name }}-*
          if-no-files-found: error

  attach:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.ref_name }}
        run: |
          (cd dist && sha256sum --check ./*.sha256)
          awk -v version="${TAG#v}" '/^## / { wanted = ($2 == version); next } wanted' CHANGELOG.md > notes.md
          flags=(--verify-tag --title "$TAG" --notes-file notes.md)
          if [[ $TAG == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$TAG" "${flags[@]}" dist/*
