# shellcheck shell=bash
# Two builds of ripgrep that differ in its version alone. Their v0 symbols say which function is which.
# A version bump recompiles only the top crate, so the dependencies come from the build that is already there.
ripgrep_versions() {
  local out=${tools:?}/ripgrep-versions version
  [ ! -d "$out" ] || return 0
  rm -rf "$out.work"
  cp -a "$tools/ripgrep" "$out.work"
  mkdir "$out.work/built"
  for version in 15.2.0 15.2.1; do
    sed -i "/^name = \"ripgrep\"/{n;s/^version = .*/version = \"$version\"/}" "$out.work"/Cargo.{toml,lock}
    grep -q "^version = \"$version\"" "$out.work/Cargo.lock"
    (cd "$out.work" && env -u CARGO_TARGET_DIR cargo rustc -q --release --offline --bin rg \
      -- -Csymbol-mangling-version=v0 -Cdebuginfo=0 -Cstrip=debuginfo)
    cp "$out.work/target/release/rg" "$out.work/built/rg-$version"
  done
  mv "$out.work/built" "$out"
  rm -rf "$out.work"
}

ripgrep_versions
# Its sample profiles have vtables.
conda_forge llvm22 llvm-tools=22
