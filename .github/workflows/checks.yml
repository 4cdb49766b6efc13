name: Checks

on:
  push:
    branches: ["**"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

env:
  RUST_VERSION: "1.95"

defaults:
  run:
    shell: bash

jobs:
  debian:
    name: Every check, on Debian
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # .ci/install clones the checkout.
          fetch-depth: 0
      # Two versions of PyTorch and the builds take about 16 GB, and a runner promises only 14 GB.
      # A job's own `container` could not free any, so the next step starts the container itself.
      - name: Make room
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # Debian 12 has Python 3.11; PyTorch 2.4 has no wheels for the Python of Debian 13.
      # .ci/slurm mounts its own /etc/hosts, which takes SYS_ADMIN and no AppArmor profile.
      - name: Run .ci/run
        run: |
          docker run --rm --init --shm-size 2g --cap-add SYS_ADMIN --security-opt apparmor=unconfined \
            --volume "$PWD:/rooftrace" --workdir /rooftrace "rust:$RUST_VERSION-bookworm" bash -euc '
              apt-get update -qq
              apt-get install -y -qq --no-install-recommends python3-dev python3-venv
              rustup component add clippy rustfmt
              git config --global --add safe.directory "*"
              .ci/run
            '

  other-systems:
    name: Rust on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    steps:
      - name: Keep line endings as they are
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update
          rustup default "$RUST_VERSION"
      - run: cargo check --locked --workspace --all-features
      # The tests need a Unix.
      - if: runner.os == 'macOS'
        run: cargo test --locked --no-fail-fast
