#!/bin/sh
# Runs the JavaScript tests on the optimised module, and writes their coverage of the Rust source to lcov.info.
set -eu
cd "$(dirname "$0")"
module=target/wasm32-unknown-unknown/release/instrumented/wasm_library.wasm

cargo instrument build --release --target wasm32-unknown-unknown
wasm-bindgen --target nodejs --out-dir pkg "$module"
# wasm-bindgen writes CommonJS for Node, whatever kind of package is around it.
echo '{"type": "commonjs"}' >pkg/package.json

rm -rf target/profiles
INSTRUMENT_PROFILE_DIR=target/profiles node --import "./$module.mjs" --test tests/*.test.mjs
cargo instrument report target/profiles -o lcov.info
cargo instrument report target/profiles --source
