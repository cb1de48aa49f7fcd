#!/usr/bin/env bash
# build.sh PACKAGES FOLDER: builds the simulator against the headers of NVIDIA's wheels in PACKAGES. With FOLDER
# in TAPETUM_CUDA_PATH there are two GPUs. With FOLDER/nvrtc before it, they also compute.
set -euo pipefail
sources=$(cd "$(dirname "$0")" && pwd)
includes=()
for folder in "$1"/nvidia/*/include; do includes+=(-isystem "$(realpath "$folder")"); done
mkdir -p "$2/nvrtc"
cd "$2"
cp "$sources/builtins.h" .

library() {
    # Fortified jumps may not change stacks.
    g++ -std=c++17 -O2 -shared -fPIC -U_FORTIFY_SOURCE -DFOLDER="\"$PWD\"" "${includes[@]}" \
        -Wl,-soname,"$(basename "$1")" -o "$@"
}

library libcuda.so.1 "$sources/driver.cpp" "$sources/launch.cpp" -ldl -Wl,--no-as-needed -lm
library libcudnn.so.9 "$sources/cudnn.cpp" libcuda.so.1
library libcublasLt.so.12 "$sources/cublas.cpp" libcuda.so.1
library libnccl.so.2 "$sources/nccl.cpp" libcuda.so.1
library nvrtc/libnvrtc.so.12 "$sources/nvrtc.cpp"
