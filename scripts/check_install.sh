#!/usr/bin/env bash
# Installs the last commit as a user would, from its git URL and from its packages, and runs each binary's demo
# outside the checkout. It also trains with a program that depends on the library by that URL. Arguments go to
# `cargo install`; with `--debug` it reuses the dependencies that the tests built.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Built dependencies are reused, from a copy. Tapetum's own crates must not pass for built already.
mkdir -p "$checkout/target"
cp -a "$checkout/target" target
rm -rf target/*/.fingerprint/tapetum*

# Tapetum is built three times, so in debug builds only its kernels are optimised.
quick=(--config profile.dev.opt-level=0)
for crate in cuda data graph nn tensor; do
    quick+=(--config "profile.dev.package.tapetum-$crate.opt-level=0")
done

install_and_run() {
    cargo install "${quick[@]}" --root "$scratch/root" --force --target-dir "$scratch/target" "$@"
    root/bin/tapetum demo
}

git clone --quiet "$checkout" clone
install_and_run --locked --git "file://$scratch/clone" tapetum "$@"

cargo new --quiet --vcs none program
cp clone/examples/own_parts.rs program/src/main.rs
echo "tapetum = { git = 'file://$scratch/clone' }" >> program/Cargo.toml
# The same versions and profiles, so that the dependencies are not built again.
cp clone/Cargo.lock program
sed -n '/^\[profile/,$p' clone/Cargo.toml >> program/Cargo.toml
cargo run "${quick[@]}" --manifest-path program/Cargo.toml --target-dir "$scratch/target" | grep -E '^accuracy (1|0\.9)'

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
