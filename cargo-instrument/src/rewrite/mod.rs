//! The rewriters, which apply a plan to a wasm module or an ELF file in memory.

mod artifact;
pub mod interface;
mod native;
mod output;
mod runtime_object;
mod wasm;

pub use artifact::Artifact;
pub use output::Output;
pub use wasm::component::{NO_COMMAND, OTHER_PROBES, with_saver};
pub use wasm::{Shrinkable, Shrunk};
