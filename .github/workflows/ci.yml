name: CI

on:
  push:
    branches: [main]
  pull_request:

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        stages: [test docs, lint, sanitize package, cuda_build cuda_test, wheel]
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git
        run: |
          apt-get update && apt-get install -y bzip2 ca-certificates curl git
          git config --global --add safe.directory '*'
      - name: Install the CUDA toolkit
        if: startsWith(matrix.stages, 'cuda')
        run: |
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb && rm cuda-keyring_1.1-1_all.deb
          apt-get update && apt-get install -y cuda-nvcc-13-0 cuda-libraries-dev-13-0 cuda-nvtx-13-0
          echo /usr/local/cuda-13.0/bin >> "$GITHUB_PATH"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/abrupt/clang-tidy
          key: build-${{ matrix.stages }}-${{ github.sha }}
          restore-keys: build-${{ matrix.stages }}-
      - run: bash .ci/run ${{ matrix.stages }}
