#!/usr/bin/env bash
# Builds, tests and trains on a GPU machine that is offline, and has only a PyTorch CUDA wheel, nvcc, CMake and ninja.
#
#   scripts/gpu.sh pack      beforehand, on Debian or Ubuntu with a network: writes gpu-dependencies.tar.gz
#   scripts/gpu.sh           on the GPU machine, in a copy of the tree with that file: as much as fits in 10 minutes.
#                            Repeat it to go on. `scripts/gpu.sh all --help` lists its options
#   scripts/gpu.sh build [TARGET…] | test | bench | train [ARGUMENTS of `abrupt train`]      one step, however long
#
# PYTHON names the interpreter that has the wheel, OUT the folder for results (default: runs/gpu), and DEPENDENCIES
# another place for the archive.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
archive=$(realpath -m "${DEPENDENCIES:-gpu-dependencies.tar.gz}")  # which git does not ignore, so that it is copied along
packed=$PWD/.packed
build=build/cuda
out=${OUT:-runs/gpu}

step_pack() {
  local scratch package boost used
  scratch=$(mktemp -d)
  boost=$(apt-cache pkgnames libboost1 | grep -Ex 'libboost[0-9.]+-dev' | sort -V | tail -n 1)  # the newest headers
  (cd "$scratch" && apt-get download -qq libeigen3-dev libcli11-dev nlohmann-json3-dev rapidjson-dev googletest "$boost")
  "$python" -m pip install --quiet --no-deps --no-compile --target "$scratch/python" 'plotly>=6'
  for package in "$scratch"/*.deb; do dpkg --extract "$package" "$scratch"; done
  # Boost is 150 MB, of which Spirit and CRC include these folders.
  used='assert|concept|config|container_hash|core|detail|exception|functional|fusion|integer|iterator|math|move|mpl'
  used+='|optional|predef|preprocessor|range|regex|spirit|type_index|type_traits|utility|variant'
  find "$scratch/usr/include/boost" -mindepth 1 -maxdepth 1 -type d \
    -regextype posix-extended ! -regex ".*/($used)" -exec rm -r {} +
  mkdir -p "$(dirname "$archive")"
  tar -czf "$archive" -C "$scratch" --exclude usr/share/doc usr -C python/plotly/package_data plotly.min.js
  rm -rf "$scratch" "$packed"
  du -h "$archive"
}

step_build() {
  if [ ! -e "$packed/plotly.min.js" ]; then  # the last to be unpacked
    [ -e "$archive" ] || { echo "$archive is missing: run scripts/gpu.sh pack where there is a network" >&2; exit 2; }
    mkdir -p "$packed"
    tar -xzf "$archive" -C "$packed"
  fi
  [ $# -gt 0 ] || set -- abrupt_command abrupt_tests
  cmake -S . -B $build -G Ninja -DCMAKE_CXX_FLAGS_RELEASE="${OPTIMIZATION:--O2} -DNDEBUG" \
    -DCMAKE_PREFIX_PATH="$("$python" -c 'import torch; print(torch.utils.cmake_prefix_path)');$packed/usr" \
    -DFETCHCONTENT_FULLY_DISCONNECTED=ON -DFETCHCONTENT_SOURCE_DIR_GTEST="$packed/usr/src/googletest" \
    -DBUILD_GMOCK=OFF -DABRUPT_PLOTLY_JS="$packed/plotly.min.js" -DABRUPT_BUILD_TESTS=ON \
    -DABRUPT_WERROR="${ABRUPT_WERROR:-OFF}"
  cmake --build $build --parallel "$(nproc)" --target "$@"
  # A linker that drops it as unused leaves a program that silently sees no GPU.
  readelf --dynamic $build/bin/abrupt | grep libtorch_cuda.so
}

step_test() {
  # First, so that a machine whose GPU is not seen fails, and does not pass by skipping.
  $build/bin/abrupt bench configs/quick.json --set device=cuda --steps 1
  $build/bin/abrupt_tests --gtest_brief=1
}

step_bench() {
  mkdir -p "$out"
  for kernels in tuned fused; do
    "$python" benchmarks/train_step.py --command $build/bin/abrupt --device cuda --kernels $kernels \
      --shapes quick 7,768,4,8,256
  done | tee "$out/bench.txt"
}

step_train() {
  $build/bin/abrupt train configs/paper/main.json --out "$out/paper" --resume --set device=cuda \
    --set precision=auto --set train.keep_optimizer=last "$@"
}

case ${1:-all} in
  all) exec "$python" scripts/gpu_plan.py --out "$out" "${@:2}" ;;
  pack | build | test | bench | train) "step_$1" "${@:2}" ;;
  *) sed -n '2,10s/^# \?//p' "$0" >&2; exit 2 ;;
esac
