//! Other build systems: driving cargo, and the rules that are generated for CMake and Bazel.

pub mod cargo;
mod node;
pub mod origin;
pub mod rules;
