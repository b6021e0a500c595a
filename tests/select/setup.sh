# shellcheck shell=bash
# Sourced by scripts/setup. strace kills the tool at a chosen system call.
debian strace
