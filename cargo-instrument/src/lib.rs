//! The implementation of `cargo instrument`. The command line is the interface: this library has no stable API.
//!
//! The folders are layers, and each imports only from those below it. `docs/architecture.md` has their order.

mod analyse;
mod build;
mod cli;
mod formats;
mod instrument;
mod io;
mod matching;
mod model;
mod rewrite;

#[doc(hidden)]
pub use cli::main;

#[cfg(fuzzing)]
pub use cli::dispatch;
