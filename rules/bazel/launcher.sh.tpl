#!/usr/bin/env bash
# Starts an instrumented binary in its original's surroundings, and tells it where to leave its profile.
set -eu
artifact={{artifact}}
library_folders=({{library_folders}})

if [[ $artifact == *.wasm ]]; then
  echo "error: ${artifact##*/} is a wasm module: run it in its host, with ${artifact##*/}.mjs loaded first" >&2
  exit 1
fi

self=$0
[[ $self == /* ]] || self=$PWD/$self
if [[ -d $self.runfiles ]]; then
  export RUNFILES_DIR=$self.runfiles
else
  export RUNFILES_DIR=${RUNFILES_DIR:-${self%.runfiles/*}.runfiles}
fi

# The copy is not where the original's $ORIGIN entries expect it.
for folder in ${library_folders[@]+"${library_folders[@]}"}; do
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$RUNFILES_DIR/$folder
done

export INSTRUMENT_PROFILE_DIR=${INSTRUMENT_PROFILE_DIR:-${TEST_UNDECLARED_OUTPUTS_DIR:-${BUILD_WORKING_DIRECTORY:-$PWD}}}

# Runfiles libraries look beside argv[0].
exec -a "$self" "$RUNFILES_DIR/$artifact" "$@"
