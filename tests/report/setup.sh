# shellcheck shell=bash
# Sourced by scripts/setup. genhtml reads the lcov files, and diff-cover the Cobertura ones.
debian lcov diff-cover

# A real program, built to ship and built for the compiler's own coverage.
pulldown_cmark() {
  crate_source pulldown-cmark 0.13.6
  (
    cd "${tools:?}/pulldown-cmark" || exit
    export PATH=$tools/rust/bin:$PATH
    cargo build -q --locked --release --target-dir target \
      --config 'profile.release.lto=true' --config 'profile.release.codegen-units=1' --config 'profile.release.debug=1'
    RUSTFLAGS=-Cinstrument-coverage LLVM_PROFILE_FILE=/dev/null cargo build -q --locked --target-dir target
  )
}

pulldown_cmark
# GitHub's own reader of Markdown.
debian cmark-gfm
