#!/bin/sh
# Takes a PGO profile of version 0.1.0, and applies it to version 0.2.0: first as it is, and then remapped.
# It works on a copy of this folder, and needs `rustup component add llvm-tools`.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$(dirname "$0")"/Cargo.* "$(dirname "$0")/src" "$work"
cd "$work"
profdata=$(rustc --print target-libdir)/../bin/llvm-profdata

build() {
  cargo rustc -q --release --target-dir target -- "$@"
}

# Says how many functions LLVM finds no data for in a profile.
apply() {
  build -Cprofile-use="$PWD/$1" -Cllvm-args=-pgo-warn-missing-function 2>warnings.txt
  echo "$2: $(grep -c 'no profile data available' warnings.txt || true) functions without data"
}

build -Cprofile-generate="$PWD/raw"
cp target/release/sieve sieve-0.1.0
./sieve-0.1.0 >/dev/null
"$profdata" merge raw -o old.profdata
apply old.profdata "0.1.0 with its own profile"

sed -i.old 's/^version = "0.1.0"/version = "0.2.0"/' Cargo.toml
apply old.profdata "0.2.0 with the old profile"

# An instrumented build names the functions that an optimised one has inlined away. It need not run.
build -Cprofile-generate="$PWD/raw"
cargo instrument remap sieve-0.1.0 target/release/sieve -o sieve.remap
"$profdata" merge old.profdata -r sieve.remap -o new.profdata
apply new.profdata "0.2.0 with the remapped profile"
