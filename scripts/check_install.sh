#!/usr/bin/env bash
# Installs the last commit as a user would, from its git URL and from its packages, and runs each binary's demo
# outside the checkout. Arguments go to `cargo install`; with `--debug` it reuses what the tests built.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

install_and_run() {
    cargo install --root "$scratch/root" --force --target-dir "$checkout/target" "$@"
    root/bin/tapetum demo
}

git clone --quiet "$checkout" clone
install_and_run --locked --git "file://$scratch/clone" tapetum "$@"

# Installing is the check that the packages build.
cargo package --manifest-path clone/Cargo.toml --workspace --no-verify --target-dir packed
rm -rf clone
patches=()
for package in packed/package/*.crate; do
    folder=$(basename "$package" .crate)
    tar --extract --file "$package"
    name=${folder%-*}
    if [[ $name == tapetum ]]; then
        binary=$folder
    else
        # Each library comes from its package, as it will from crates.io.
        patches+=(--config "patch.crates-io.$name.path='$scratch/$folder'")
    fi
done
install_and_run --path "$binary" "${patches[@]}" "$@"
