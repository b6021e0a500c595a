# shellcheck shell=bash disable=SC2154
# Sourced by scripts/setup. The wasm-bindgen version is the one that examples/wasm-page pins.

# Its scripts would download engines that the tests do not use. It mostly waits for the network, so it goes on the side.
[ -x "$tools/jco/node_modules/.bin/jco" ] ||
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools/jco" @bytecodealliance/jco@1.42.0 &
jco_job=$!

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

# conda-forge has no standard library for WASI. This builds one, and installs it as rustup would its own.
wasi_std() {
  local target=wasm32-wasip1 work
  local installed=$tools/rust/lib/rustlib/$target
  [ ! -d "$installed" ] || return 0
  # The source stays out of the toolchain, where it would change the paths in every program's debug information.
  conda_forge rust-src rust-src=1.94.0
  local source=$tools/rust-src/lib/rustlib/src/rust
  work=$(mktemp -d)
  (
    cd "$work"
    export PATH=$tools/rust/bin:$PATH RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source/library
    export RUSTFLAGS="-Cembed-bitcode=yes --remap-path-prefix=$source=/rustc/1.94.0"
    cargo init -q --lib --vcs none --name empty
    cargo build -q --release --target $target --target-dir target -Zbuild-std=std,panic_abort,test
    mkdir -p lib/self-contained
    cp target/$target/release/deps/*.{rlib,rmeta} lib
    rm lib/libempty-*
    cp /usr/lib/wasm32-wasi/{libc.a,crt1-command.o,crt1-reactor.o} lib/self-contained
  )
  mkdir "$work/$target"
  mv "$work/lib" "$work/$target"
  mv "$work/$target" "$installed"
  rm -rf "$work"
}
wasi_std
wait "$jco_job"
