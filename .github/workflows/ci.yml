name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The least version that `Cargo.toml` allows.
      - run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/emberloom
            ~/.cargo/registry
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', '.ci/setup') }}
          restore-keys: ${{ runner.os }}-
      - run: .ci/run
