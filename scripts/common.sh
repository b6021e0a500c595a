# shellcheck shell=bash
# Sourced by scripts/setup and scripts/test.

tools=${INSTRUMENT_TEST_TOOLS:-$HOME/.cache/cargo-instrument-tests}
mkdir -p "$tools"

# Says what to install by hand, before anything long starts.
check_machine() {
  local missing=()
  cargo --version >/dev/null 2>&1 || missing+=("Rust 1.94 or later, with rustup")
  command -v cc >/dev/null || missing+=("a C compiler, which Rust links with: apt-get install gcc")
  command -v npm >/dev/null && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null ||
    missing+=("Node.js 20 or later, with npm (Debian 12's own nodejs package is too old)")
  command -v micromamba >/dev/null ||
    missing+=("micromamba, a single executable to put on PATH: it fetches Bazel and Rust's wasm and AArch64 targets")
  python3 -m pip --version >/dev/null 2>&1 || missing+=("Python 3 with pip: apt-get install python3-pip")
  command -v git >/dev/null || missing+=("git: apt-get install git")
  command -v apt-get >/dev/null || missing+=("Debian 12, whose packages the tests use: a container will do")
  [ ${#missing[@]} = 0 ] && return
  echo "error: the tests need these, which the scripts do not install:" >&2
  printf '  - %s\n' "${missing[@]}" >&2
  exit 1
}

conda_forge() {
  local folder=$tools/$1
  shift
  # The history is written last, so an interrupted installation is made again.
  [ -s "$folder/conda-meta/history" ] && return
  rm -rf "$folder"
  micromamba create -q -y -p "$folder" -c conda-forge "$@"
}

# The oldest Rust that the tool supports, with the targets that the tests cross-compile for.
second_rust() {
  conda_forge rust rust=1.94.0 rust-std-wasm32-unknown-unknown=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
}
