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

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install --editable ".[test,cpu]"
      - run: cffi-cl doctor
      # Without CI, the tests that need Debian's tools skip.
      - run: CI='' python -m pytest --numprocesses=auto
        shell: bash

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      # Apple's OpenCL may have no device in a virtual machine, so this takes PoCL.
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: test
          create-args: --channel conda-forge python=3.13 pip pocl khronos-opencl-icd-loader
      - run: echo "CFFI_CL_LIBRARY=$CONDA_PREFIX/lib/libOpenCL.dylib" >> "$GITHUB_ENV"
      - run: python -m pip install --editable ".[test]"
      - run: cffi-cl doctor
      - run: CI='' python -m pytest --numprocesses=auto
