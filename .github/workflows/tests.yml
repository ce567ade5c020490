name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Run the demo, with no extras
        run: |
          python -m pip install -e .
          python -m funcgrad
      - run: python -m pip install -e ".[dev]"
      - name: Check style, types and layers
        if: runner.os == 'Linux' && matrix.python == '3.11'
        run: ruff check . && mypy && lint-imports
      - run: python -m pytest -q -n auto
