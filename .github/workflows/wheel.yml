name: Wheel

on:
  push:
    tags: ["*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      # Every TensorFlow is installed in turn, and a runner's disk cannot hold them all.
      UV_NO_CACHE: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - run: pip install uv
      - run: python -m tools.release_wheel
      - run: python -m tools.check_packages --only wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
