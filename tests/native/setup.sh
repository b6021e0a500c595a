# shellcheck shell=bash
# A real test suite that has panicking tests and no dependencies.
crate_source smallvec 1.16.7

debian valgrind strace bindfs libcap2-bin

# Usage: musl ARCHITECTURE. Unpacks Debian's build into $tools. Its own package lists leave the system's alone.
musl() {
  [ ! -d "$tools/musl-$1" ] || return 0
  local work
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial"
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Architecture=$1"
    -o "APT::Architectures=$1" -o "APT::Sandbox::User=$(id -un)")
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" download musl musl-dev)
  for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work/files"; done
  mv "$work/files" "$tools/musl-$1"
  rm -rf "$work"
}
musl amd64
musl arm64
# Tools that read or change ELF files, USDT's header, and a real separate debug file.
debian patchelf dwz xz-utils mold elfutils systemtap-sdt-dev libc6-dbg
conda_forge patchelf patchelf=0.17.2
