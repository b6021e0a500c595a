//! Other build systems: driving cargo, and the rules that are generated for CMake and Bazel. Also starting what was built.

pub mod cargo;
pub mod child;
mod engine;
pub mod file;
pub mod origin;
pub mod package;
pub mod rules;
