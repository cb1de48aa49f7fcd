#!/usr/bin/env bash
# Tests training in several processes, on loopback. It needs Open MPI, libclang and pkill: in Debian, libopenmpi-dev,
# libclang-dev and procps. Its arguments go to the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --workspace --features mpi --test tapetum -- command_line::team "$@"
