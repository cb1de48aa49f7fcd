#!/usr/bin/env bash
# Tests the back end for NVIDIA GPUs without one. It needs g++, pip, what check_team.sh does and 1.5 GB of NVIDIA's wheels, which go in
# the folder given, or else in a temporary one.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
packages=$(realpath "${1:-$scratch/packages}")

if [[ ! -d $packages/nvidia ]]; then
    python3 -m pip install --quiet --no-deps --no-compile --target "$packages" --requirement crates/tapetum-cuda/simulator/requirements.txt
fi
crates/tapetum-cuda/simulator/build.sh "$packages" "$scratch/simulator"

# Each set of libraries has a cache of its own.
run() {
    TAPETUM_HOME="$scratch/$1" TAPETUM_CUDA_PATH=$2 cargo test --workspace --tests -- --ignored "$1"
}

# NVIDIA's cuDNN and cuBLASLt judge the descriptors.
run nvidias_ "$packages"
# NVIDIA's NVRTC compiles the kernels.
run compiled_kernels "$scratch/simulator:$packages"
# The simulator runs them.
run simulated_ "$scratch/simulator/nvrtc:$scratch/simulator"
# Two processes sum through the simulator's NCCL.
TAPETUM_CUDA_PATH="$scratch/simulator/nvrtc:$scratch/simulator" scripts/check_team.sh --ignored
