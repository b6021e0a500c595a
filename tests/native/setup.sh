# shellcheck shell=bash
# A real test suite that has panicking tests and no dependencies.
crate_source smallvec 1.16.7
