#!/usr/bin/env bash
# Starts an instrumented binary in its original's surroundings, and tells it where to leave its profile.
set -eu
artifact={{artifact}}
reporter={{reporter}}
expects_lines={{expects_lines}}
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
if [[ -z $reporter || -z ${TEST_UNDECLARED_OUTPUTS_DIR:-} ]]; then
  exec -a "$self" "$RUNFILES_DIR/$artifact" "$@"
fi

status=0
(exec -a "$self" "$RUNFILES_DIR/$artifact" "$@") || status=$?
# A configuration file may choose `lines` too, so the report is tried under any probe. It has no say in the test's result.
problem=$("$RUNFILES_DIR/$reporter" report -q "$INSTRUMENT_PROFILE_DIR" -o "$TEST_UNDECLARED_OUTPUTS_DIR/lcov.info" 2>&1) ||
  [[ -z $expects_lines ]] || echo "$problem" >&2
exit "$status"
