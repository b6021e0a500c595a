#!/usr/bin/env bash
# Usage: mozilla.sh NODE PROFILER_CLI THREADS PROFILE...
# Loads each profile in Mozilla's reader and writes the functions of its first THREADS threads to PROFILE.functions.
set -euo pipefail
node=$1 cli=$2 count=$3
shift 3
export PROFILER_CLI_SESSION_DIR=$PWD/sessions
trap '"$node" "$cli" stop --all' EXIT
for profile; do
  session=(--session "${profile//./-}")
  # `load` waits only half a second for its daemon, which on a busy machine goes on starting.
  if ! "$node" "$cli" load "$profile" "${session[@]}"; then
    for _ in {1..30}; do
      "$node" "$cli" status "${session[@]}" && break
      sleep 1
    done
  fi
  threads=$("$node" "$cli" thread list "${session[@]}" --json | sed -n 's/.*"threadHandle": "\(.*\)".*/\1/p')
  threads=$(sort -V <<<"$threads" | sed -n "1,${count}p" | paste -sd,)
  "$node" "$cli" thread functions "${session[@]}" --thread "$threads" --include-idle --limit 0 --json >"$profile.functions"
done
