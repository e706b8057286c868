# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  # The recipe of docs/ci.md, with a small project of our own.
  recipe:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: make vm SHARE=examples/ci CMD='make check'

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-deb, test-in-tree]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: make ${{ matrix.target }}
