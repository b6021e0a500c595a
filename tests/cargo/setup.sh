# shellcheck shell=bash
conda_forge ci cargo-nextest cargo-llvm-cov actionlint
