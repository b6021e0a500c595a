#!/bin/sh
# Usage: mozilla.sh NODE CLI PROFILE. Prints the functions of the first thread, as the Firefox Profiler computes them.
set -u
node=$1 cli=$2
export PROFILER_CLI_SESSION_DIR="$PWD/sessions"
trap '"$node" "$cli" stop test >&2' EXIT
# `load` stops waiting for its daemon after half a second, which a busy machine exceeds. The daemon starts all the same.
"$node" "$cli" load "$3" --session test >&2
for _ in $(seq 30); do
  listing=$("$node" "$cli" thread functions --session test --thread t-0 --json) && printf %s "$listing" && exit
  sleep 1
done
exit 1
