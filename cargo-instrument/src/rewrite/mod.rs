//! The rewriters, which apply a plan to a wasm module or an ELF file in memory.

mod artifact;
pub mod interface;
mod native;
mod runtime_object;
mod wasm;

pub use artifact::Artifact;
pub use wasm::{Shrinkable, Shrunk};
