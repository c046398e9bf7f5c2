name: Wheels

on:
  push:
    tags: ["v*"]

jobs:
  wheel:
    strategy:
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    runs-on: ubuntu-latest
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 90
    env:
      PIP_NO_CACHE_DIR: 1
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory '*'
          apt-get update
          apt-get install -y libboost1.81-dev libcli11-dev libeigen3-dev nlohmann-json3-dev rapidjson-dev
      - run: python3 scripts/build_wheel.py
      - run: rm -rf build/wheel && PYTHON=python3 .ci/wheel dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.python }}
          path: dist/*.whl

  release:
    needs: wheel
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" ./*.whl
        env:
          GH_TOKEN: ${{ github.token }}
