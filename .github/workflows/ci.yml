name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default. The install test uses the other too.
          python-version: |
            3.15
            3.14
      - run: .ci/run
        env:
          UV_TORCH_BACKEND: cpu
