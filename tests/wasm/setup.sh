# shellcheck shell=bash disable=SC2154
# Sourced by scripts/setup. The wasm-bindgen version is the one that examples/wasm-page pins.

if [ ! -x "$tools/wasm-bindgen/bin/wasm-bindgen" ]; then
  # Unoptimised, and without the test runner's TLS stack, it compiles several times sooner.
  CARGO_PROFILE_DEV_DEBUG=false env -u CARGO_TARGET_DIR cargo install -q --debug --no-default-features \
    --bin wasm-bindgen --root "$tools/wasm-bindgen" wasm-bindgen-cli@0.2.130
fi
python3 -m pip --version >/dev/null 2>&1 || debian python3-pip
[ -d "$tools/wasmtime/wasmtime" ] || python3 -m pip install -q --target "$tools/wasmtime" wasmtime==50.0.1
conda_forge node26 nodejs=26
conda_forge deno deno=2.8
conda_forge bun bun=1.3
