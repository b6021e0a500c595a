//! What a stripped ELF file needs beyond its own bytes.

use std::path::Path;

use anyhow::{Context, Result};

use super::debug_file::DebugFile;
use super::input::{Input, cannot_instrument};
use super::job::Job;
use crate::formats::elf::Elf;
use crate::formats::elf::debug_link::DebugId;
use crate::formats::kind::Format;

/// It is empty for a wasm module, and for an ELF file that has its own symbols and DWARF.
#[derive(Default)]
pub struct Stripped {
    debug_file: Option<DebugFile>,
    has_dwarf_elsewhere: bool,
    /// Set if the input lacks its local symbols.
    pub debug_id: Option<DebugId>,
    pub warnings: Vec<String>,
}

impl Stripped {
    pub fn examine(job: &Job, input: &Input) -> Result<Self> {
        if input.format != Format::Elf {
            return Ok(Self::default());
        }
        let elf = Elf::parse(&input.bytes).with_context(|| cannot_instrument(job.input))?;
        let mut warnings = Vec::new();
        let debug_file = match &job.config.settings.names {
            Some(path) => Some(DebugFile::open(path, &elf, &mut warnings).with_context(|| {
                format!("cannot take the names for `{}` from `{}`", job.input.display(), path.display())
            })?),
            None => DebugFile::find(&elf, job.input, &mut warnings),
        };
        let has_dwarf_elsewhere = !elf.has_dwarf() && debug_file.is_some();
        Ok(Self {
            debug_file,
            has_dwarf_elsewhere,
            debug_id: (!elf.has_local_symbols()).then(|| elf.debug_id()),
            warnings,
        })
    }

    pub fn debug_path(&self) -> Option<&Path> {
        self.debug_file.as_ref()?.path.as_deref()
    }

    pub fn debug_bytes(&self) -> Option<&[u8]> {
        self.debug_file.as_ref().map(DebugFile::bytes)
    }

    /// The debug file, if the input's DWARF can only be there.
    pub fn dwarf_bytes(&self) -> Option<&[u8]> {
        self.debug_bytes().filter(|_| self.has_dwarf_elsewhere)
    }

    /// The hash by which profiles tell builds apart. Within one build, an id must mean one function. But a stripped
    /// file's functions, and so their ids, depend on where its symbols come from.
    pub fn build_hash(&self, input: &Input) -> String {
        let symbols = match (&self.debug_id, &self.debug_file) {
            (None, _) => return input.hash().to_owned(),
            (_, None) => "no symbols",
            (_, Some(DebugFile { path: None, .. })) => "embedded symbols",
            (_, Some(_)) => "debug file",
        };
        input.digest().with_suffix(&input.bytes, symbols.as_bytes()).to_string()
    }
}
