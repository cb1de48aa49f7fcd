#!/usr/bin/env bash
# Checks what docs/shipping.md promises. It needs the hub, the data sets in TAPETUM_TEST_DATA, and a `python3` with
# the packages of .ci/requirements.txt.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo tree --package tapetum --no-default-features --edges normal --prefix none > "$scratch/tree"
if grep -E '^(clap|console|dejavu|http|indicatif|ring|rustls|tiny-skia|ttf-parser|ureq)\b' "$scratch/tree"; then
    echo "these must not be dependencies without default features" >&2
    exit 1
fi

# The header and every eighth photo are enough for a model that is sure of most answers.
pets=$TAPETUM_TEST_DATA/pets
awk 'NR % 8 == 1' "$pets/labels.csv" > "$scratch/labels.csv"
# The binary of the tests, which another set of features would build again.
cargo test --workspace --no-run
target/debug/tapetum \
    train "$scratch/labels.csv" --images "$pets" --arch resnet18 --epochs 1 --out "$scratch/run"
for runtime in onnx torch; do
    python3 scripts/check_shipping.py "$runtime" "$scratch/run" "$TAPETUM_TEST_DATA/pets-originals"
done

photo=$TAPETUM_TEST_DATA/pets-originals/Bengal_1.jpg
label=$(target/debug/tapetum predict "$scratch/run" "$photo" | tail -n 1 | cut -d , -f 2)
cargo run --no-default-features --example predict -- "$scratch/run" "$photo" | grep -F ": $label ("
