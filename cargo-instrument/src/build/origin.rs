//! The libraries that an ELF file finds through `$ORIGIN`, which is another folder for its instrumented copy.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use object::Endianness;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::{Dyn, ElfFile64};

use crate::io::files;

pub const ORIGIN: &str = "$ORIGIN";

/// What a file's dynamic section says about the libraries that it loads.
#[derive(Default)]
pub struct Libraries {
    needed: Vec<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
}

impl Libraries {
    /// `None` unless it is a dynamically linked ELF file.
    pub fn of(file: &Path) -> Option<Self> {
        let bytes = files::map(file).ok()?;
        let elf = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
        let (endian, sections) = (elf.endian(), elf.elf_section_table());
        let (entries, strings) = sections.dynamic(endian, &*bytes).ok()??;
        let strings = sections.strings(endian, &*bytes, strings).ok()?;
        let mut libraries = Self::default();
        for entry in entries {
            let list = match entry.d_tag(endian) {
                DT_NEEDED => &mut libraries.needed,
                DT_RPATH => &mut libraries.rpath,
                DT_RUNPATH => &mut libraries.runpath,
                _ => continue,
            };
            let text = String::from_utf8_lossy(entry.string(endian, strings).ok()?).replace("${ORIGIN}", ORIGIN);
            list.extend(text.split(':').map(str::to_owned));
        }
        Some(libraries)
    }

    /// Where the file's own search path finds a library, if the file is in the folder `origin`.
    fn find(&self, name: &str, origin: &Path) -> Option<PathBuf> {
        if name.contains('/') {
            return expand(name, origin).canonicalize().ok();
        }
        // The dynamic loader ignores `DT_RPATH` if there is a `DT_RUNPATH`.
        let folders = if self.runpath.is_empty() { &self.rpath } else { &self.runpath };
        folders.iter().map(|folder| expand(folder, origin).join(name)).find(|file| file.is_file())
    }
}

pub fn expand(path: &str, origin: &Path) -> PathBuf {
    path.replace(ORIGIN, &origin.to_string_lossy()).into()
}

/// A warning, if `output` does not find a library that `input` does.
pub fn lost_libraries(input: &Path, output: &Path) -> Option<String> {
    let libraries = Libraries::of(input).filter(|_| !files::is_stream(output))?;
    let origin = |file: &Path| Some(file.canonicalize().ok()?.parent()?.to_owned());
    let (old, new) = (origin(input)?, origin(output)?);
    let lost = libraries.needed.iter().filter(|name| libraries.find(name, &new).is_none());
    let lost = Vec::from_iter(lost.filter_map(|name| libraries.find(name, &old)));
    let names = Vec::from_iter(lost.iter().map(|file| files::name_of(file)));
    let folders = IndexSet::<_>::from_iter(lost.iter().filter_map(|file| file.parent()?.canonicalize().ok()));
    let folders = std::env::join_paths(folders).ok().filter(|_| !lost.is_empty())?;
    Some(format!(
        "`{}` will not find `{}`, which the original finds through `{ORIGIN}`\n  \
         = help: put it beside the original, or run it with `LD_LIBRARY_PATH={}`",
        files::relative(output).display(),
        names.join("`, `"),
        folders.display()
    ))
}
