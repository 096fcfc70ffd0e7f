name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make lint check-export
      - run: make test
      - run: make test-slow
      - run: make demo

  versions:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", constraints: -c constraints-oldest.txt}
          - {python: "3.15", constraints: ""}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m venv env
      - run: env/bin/pip install -e '.[dev]' ${{ matrix.constraints }}
      - run: make test-pytest USE_ENV=env
