//! `generate`, and the rules under real CMake and real Bazel.

mod bazel;
mod cmake;
mod cmake_inputs;
mod common;
mod ctest;
mod generate;
