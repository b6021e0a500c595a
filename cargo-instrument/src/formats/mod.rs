//! Reading and writing file formats. Nothing here decides what to do with their contents.

pub mod dwarf;
pub mod elf;
pub mod javascript;
pub mod kind;
pub mod llvm;
pub mod maps;
pub mod profile;
pub mod renames;
pub mod wasm;
