//! The implementation of `cargo instrument`. The command line is the interface: this library has no stable API.

mod artifact;
mod cargo;
mod cli;
mod commands;
mod config;
mod debug_info;
mod files;
mod function;
mod maps;
mod merge;
mod names;
mod native;
mod pipeline;
mod plan;
mod probe;
mod profile;
mod remap;
mod report;
mod rules;
mod runtime_object;
mod select;
mod shell;
mod symbolicate;
mod wasm;

#[doc(hidden)]
pub use cli::main;

#[cfg(fuzzing)]
pub use cli::dispatch;
