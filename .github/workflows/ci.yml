name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  pocl:
    runs-on: ubuntu-latest
    # The packages that the tests need are named as in this Debian release.
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/packages
      - run: make check-generated lint docs
      - run: make test
      - run: make test ARGS="--quiet --cl-leak-check"
