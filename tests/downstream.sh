#!/usr/bin/env bash
# Uses the committed library as other crates do: from git, from its packages, installed, and with CUDA.
# Set CARGO_TARGET_DIR, or Burn is built again each time.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$scratch/target} EMBERLOOM_CACHE=$scratch/cache
git clone --quiet . "$scratch/emberloom"
cd "$scratch"
address=file://$scratch/emberloom

# users NAME: the crate of tests/downstream, with the dependencies on stdin.
users() {
    mkdir "$1"
    cp -r emberloom/tests/downstream/src "$1"
    { printf '[package]\nname = "users"\nedition = "2024"\n\n' && cat; } >"$1/Cargo.toml"
}

run_each() {
    cargo build --quiet --release --manifest-path "$1/Cargo.toml"
    for program in database own_loop own_model; do
        "$CARGO_TARGET_DIR/release/$program" "$1/$program"
    done
}

users from_git <<<"[dependencies]
emberloom.git = '$address'"
run_each from_git

# The crates are not verified one by one, since the build below takes all of them.
(cd emberloom && cargo package --quiet --workspace --no-verify --target-dir "$scratch/packed")
{
    printf "[dependencies]\nemberloom = '*'\n\n[patch.crates-io]\n"
    for archive in packed/package/*.crate; do
        # Archives carry a date in the past, and Cargo goes by dates.
        tar --extract --touch --file "$archive"
        folder=$(basename "$archive" .crate)
        echo "${folder%-*}.path = '../$folder'"
    done
} | users from_packages
run_each from_packages

# Cargo would take what it has built of an earlier commit for fresh.
(cd emberloom && cargo clean --quiet --release --workspace)
cargo install --quiet --git "$address" --root installed --example smiles_gpt emberloom
installed/bin/smiles_gpt --steps 20 --samples 5 2>&1 | grep "finished after 20 steps"

# Unoptimized, since it is only linked.
sed -n '/^```toml$/,/^```$/{/^```/!p}' emberloom/docs/gpus.md | sed "s|file:///path/to/emberloom|$address|" | users with_cuda
CARGO_PROFILE_DEV_DEBUG=0 cargo build --quiet --manifest-path with_cuda/Cargo.toml --bin database
grep --quiet --text nvrtcCompileProgram "$CARGO_TARGET_DIR/debug/database"
echo "linked a program with CUDA"
