//! Finds the file that holds the symbols and DWARF of a stripped ELF file, in the places where gdb looks.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::formats::elf::Elf;
use crate::formats::elf::debug_link::{self, DEBUG_FOLDER, DebugId};
use crate::io::files;

pub struct DebugFile {
    /// `None` for MiniDebugInfo, which is inside the input.
    pub path: Option<PathBuf>,
    bytes: Box<dyn Deref<Target = [u8]> + Sync>,
}

impl DebugFile {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Opens a debug file or an unstripped copy, and refuses one of another build.
    pub fn open(path: &Path, input: &Elf, warnings: &mut Vec<String>) -> Result<Self> {
        let bytes = files::map(path)?;
        let debug = Elf::parse_debug_file(&bytes)?;
        let id = input.debug_id();
        // A copy that has the code is the surest evidence, and the only one that survives `objcopy`.
        let mut code = input.code_sections().map(|own| {
            let theirs = debug.code_sections().find(|theirs| theirs.address == own.address);
            theirs.is_some_and(|theirs| theirs.bytes == own.bytes)
        });
        if debug.code_sections().next().is_some() {
            ensure!(code.all(|is_same| is_same), "it is not of the same build: its code differs");
        } else {
            id.check(&debug)?;
            if matches!(id, DebugId::Layout(_)) {
                warnings.push(format!(
                    "only the sizes of its sections show that `{}` is of the same build: link with `-Wl,--build-id`",
                    path.display()
                ));
            }
        }
        Ok(Self { path: Some(path.to_owned()), bytes: Box::new(bytes) })
    }

    /// Looks for one, unless the input has DWARF of its own. A file that does not fit gives a warning.
    pub fn find(input: &Elf, input_path: &Path, warnings: &mut Vec<String>) -> Option<Self> {
        if input.has_dwarf() {
            return None;
        }
        for path in candidates(input, input_path) {
            if path.is_file() && !files::same_file(&path, input_path) {
                match Self::open(&path, input, warnings) {
                    Ok(found) => return Some(found),
                    Err(error) => warnings.push(format!("the debug file `{}` is not used: {error:#}", path.display())),
                }
            }
        }
        let embedded = input.mini_debug_info().and_then(|bytes| {
            bytes.as_deref().map(Elf::parse_debug_file).transpose()?;
            Ok(bytes)
        });
        let embedded = embedded.context("the symbols in `.gnu_debugdata` are not used");
        let bytes = embedded.map_err(|error| warnings.push(format!("{error:#}"))).ok()??;
        Some(Self { path: None, bytes: Box::new(bytes) })
    }
}

fn candidates(input: &Elf, input_path: &Path) -> Vec<PathBuf> {
    let build_id = input.build_id();
    let mut paths = Vec::from_iter(build_id.as_deref().and_then(debug_link::installed_path));
    // A link is followed from where the file really is.
    let real = input_path.canonicalize().unwrap_or_else(|_| input_path.to_owned());
    if let (Some((name, _)), Some(folder)) = (input.debug_link(), real.parent()) {
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        paths.extend([folder.to_owned(), folder.join(".debug"), mirrored].map(|folder| folder.join(name)));
    }
    if let Some(id) = build_id {
        let beside = files::with_suffix(&real, ".debug");
        paths.extend((!paths.contains(&beside)).then_some(beside));
        paths.extend(debuginfod_caches().map(|cache| cache.join(&id).join("debuginfo")));
    }
    paths
}

/// The folders in which elfutils' client keeps what it has downloaded. No server is asked.
fn debuginfod_caches() -> impl Iterator<Item = PathBuf> {
    let below = [
        ("DEBUGINFOD_CACHE_PATH", ""),
        ("XDG_CACHE_HOME", "debuginfod_client"),
        ("HOME", ".cache/debuginfod_client"),
        ("HOME", ".debuginfod_client_cache"),
    ];
    below.into_iter().filter_map(|(variable, folder)| Some(Path::new(&std::env::var_os(variable)?).join(folder)))
}
