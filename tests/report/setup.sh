# shellcheck shell=bash
# Sourced by scripts/setup. genhtml reads the lcov files, and diff-cover the Cobertura ones.
debian lcov diff-cover
