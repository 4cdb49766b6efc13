# Builds and tries the wheels, the binaries and the sdist. On a tag, it attaches them to a GitHub release.
# It publishes to no package index.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST_VERSION: "1.95"
  MATURIN: maturin>=1.8,<2

defaults:
  run:
    shell: bash

jobs:
  version:
    name: Read the version
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.read.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: read
        name: Check that a tag names the version in Cargo.toml
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version."
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"

  # Each target is built on a runner of its own kind, so that everything can be run before it is released.
  build:
    name: ${{ matrix.target }}
    needs: version
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          # What is built in these containers runs on any Linux with glibc 2.28 or later.
          - target: x86_64-unknown-linux-gnu
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          - target: aarch64-apple-darwin
            runner: macos-15
          - target: x86_64-apple-darwin
            runner: macos-15-intel
          - target: x86_64-pc-windows-msvc
            runner: windows-2025
    env:
      TARGET: ${{ matrix.target }}
      NAME: rooftrace-${{ needs.version.outputs.version }}-${{ matrix.target }}
    steps:
      # Text files are built into the program, and must be the same on every system.
      - name: Keep line endings as they are
        if: runner.os == 'Windows'
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install rustup, and choose the container's Python
        if: runner.os == 'Linux'
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp311-cp311/bin >> "$GITHUB_PATH"
      - uses: actions/setup-python@v6
        if: runner.os != 'Linux'
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update
          rustup default "$RUST_VERSION"
          python -m pip install "$MATURIN"

      - name: Build the wheel
        run: |
          options=(--release --locked --target "$TARGET" --out dist)
          if [ "$RUNNER_OS" = Linux ]; then
            options+=(--compatibility manylinux_2_28)
          fi
          maturin build "${options[@]}"
      - name: Try the wheel
        run: |
          python -m pip install --no-index dist/rooftrace-*-abi3-*.whl
          python -c 'import rooftrace; rooftrace.open("testdata/sample.json.gz", "testdata/sample-cpu.toml").summary()'
          .github/try-command rooftrace

      - name: Build the binary
        env:
          CARGO_PROFILE_RELEASE_STRIP: symbols
          # Windows then needs no Visual C++ runtime to be installed.
          CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
        run: cargo build --release --locked --target "$TARGET" --bin rooftrace
      - name: Try the binary, and pack it
        run: |
          mkdir "$NAME"
          cp README.md CHANGELOG.md LICENSE-* "$NAME"
          if [ "$RUNNER_OS" = Windows ]; then
            cp "target/$TARGET/release/rooftrace.exe" "$NAME"
            .github/try-command "$NAME/rooftrace.exe"
            python -m zipfile --create "dist/$NAME.zip" "$NAME"
          else
            cp "target/$TARGET/release/rooftrace" "$NAME"
            .github/try-command "$NAME/rooftrace"
            tar -czf "dist/$NAME.tar.gz" "$NAME"
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  sdist:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update
          rustup default "$RUST_VERSION"
          python -m pip install "$MATURIN"
      - run: maturin sdist --out dist
      # An unoptimised build is enough to show that no file is missing.
      - name: Try the sdist
        run: |
          MATURIN_PEP517_ARGS="--profile dev" python -m pip install dist/rooftrace-*.tar.gz
          .github/try-command rooftrace
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist
          if-no-files-found: error

  # Only this job may write to the repository, and it runs none of the project's code.
  release:
    name: Attach to a GitHub release
    if: github.ref_type == 'tag'
    needs: [build, sdist]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Write the checksums
        working-directory: dist
        run: sha256sum rooftrace-* > SHA256SUMS
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          changelog=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --title "rooftrace ${GITHUB_REF_NAME#v}" \
            --notes "The [changelog]($changelog) says what is new."
