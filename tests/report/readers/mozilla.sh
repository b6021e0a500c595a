#!/bin/sh
# Usage: mozilla.sh NODE CLI PROFILE. Prints the functions of the first thread, as the Firefox Profiler computes them.
set -eu
node=$1 cli=$2
export PROFILER_CLI_SESSION_DIR="$PWD/sessions"
"$node" "$cli" load "$3" >&2
trap '"$node" "$cli" stop >&2' EXIT
"$node" "$cli" thread functions --thread t-0 --json
