# shellcheck shell=bash
conda_forge ci cargo-nextest cargo-llvm-cov actionlint

# A real crate with unit tests, integration tests and doctests.
crate_source semver 1.0.27
(cd "${tools:?}/semver" && cargo fetch -q)
