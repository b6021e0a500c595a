# shellcheck shell=bash
# A real CMake project with a shared library and a CTest suite. Debian's source archives need an index of their own.
tinyxml2() {
  local work=${tools:?}/tinyxml2.work
  [ ! -d "$tools/tinyxml2" ] || return 0
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,parts,source}
  apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Identifier: Packages' |
    sed -n '1s|.*|deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] & bookworm main|p' >"$work/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" source --download-only tinyxml2)
  tar -xf "$work"/tinyxml2_*.orig.tar.* -C "$work/source" --strip-components 1
  mv "$work/source" "$tools/tinyxml2"
  rm -rf "$work"
}

tinyxml2
