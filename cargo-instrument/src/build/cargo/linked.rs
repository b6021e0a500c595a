//! What cargo's side needs to read from a linked file: which names it has, and where it looks for libraries.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};

use crate::build::origin::{Libraries, ORIGIN, expand};
use crate::formats::wasm::component::core_modules;
use crate::io::files;

/// Whether the file is an ELF file without a symbol table or a wasm module without a name section. The rewriter
/// says what is wrong with any file that cannot be read.
pub fn is_stripped(path: &Path) -> bool {
    let Ok(bytes) = files::map(path) else { return false };
    if let Ok(elf) = ElfFile64::<Endianness>::parse(&*bytes) {
        return elf.symbol_table().is_none();
    }
    // The others in a component are adapters, which cargo did not build.
    let largest = core_modules(&bytes).into_iter().flatten().max_by_key(|module| module.outline.bodies.len());
    largest.is_some_and(|module| module.outline.custom("name").is_none())
}

/// Whether the file holds DWARF of its own. One that cannot be read is left to the rewriter.
pub fn has_dwarf(path: &Path) -> bool {
    let Ok(bytes) = files::map(path) else { return true };
    match ElfFile64::<Endianness>::parse(&*bytes) {
        Ok(elf) => elf.has_debug_symbols(),
        Err(_) => memchr::memmem::rfind(&bytes, b"\x0b.debug_info").is_some(),
    }
}

/// Whether the file defines the symbol, if it is an ELF file.
pub fn defines(path: &Path, name: &str) -> Option<bool> {
    let bytes = files::map(path).ok()?;
    let elf = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
    Some(elf.symbols().any(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(name.as_bytes())))
}

/// The folders to put on either side of `LD_LIBRARY_PATH`, for programs that were moved away from their `$ORIGIN`.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct SearchPath {
    /// The loader tries these before the variable's own folders, as it does a `DT_RPATH`.
    pub before: Vec<PathBuf>,
    after: Vec<PathBuf>,
}

impl SearchPath {
    /// Adds the folders that `file` would search if it were in each of `origins`.
    pub fn add(&mut self, file: &Path, origins: &[&Path]) -> Option<()> {
        let libraries = Libraries::of(file)?;
        for (list, folders) in [(&libraries.rpath, &mut self.before), (&libraries.runpath, &mut self.after)] {
            // The list's other folders come along, to keep their order.
            if list.iter().any(|folder| folder.contains(ORIGIN)) {
                folders.extend(list.iter().flat_map(|folder| origins.iter().map(|origin| expand(folder, origin))));
            }
        }
        Some(())
    }

    /// The new value of the variable, if it needs one.
    pub fn around(&self, value: Option<&OsString>) -> anyhow::Result<Option<OsString>> {
        if self.before.is_empty() && self.after.is_empty() {
            return Ok(None);
        }
        let own = value.into_iter().flat_map(std::env::split_paths);
        let folders = self.before.iter().cloned().chain(own).chain(self.after.iter().cloned());
        Ok(Some(std::env::join_paths(indexmap::IndexSet::<_>::from_iter(folders))?))
    }
}
