//! Sees to it that each custom section ends up right, or is dropped with a warning.

use std::collections::HashMap;

use anyhow::{Context, Result};
use wasm_encoder::Encode;
use wasmparser::{BinaryReader, CustomSectionReader};

use super::additions::Additions;
use super::code::Code;
use crate::formats::dwarf::relocate::{DROPPED_INDEX, relocate};
use crate::formats::wasm::{DWARF_LINK, Outline, SOURCE_MAP_LINK};
use crate::model::function::WasmIndex;

/// What becomes of a custom section.
pub enum Fate {
    Kept,
    Replaced(Vec<u8>),
    Dropped,
}

pub struct Customs<'a> {
    pub module: &'a Outline<'a>,
    pub code: &'a Code,
    pub build: &'a blake3::Hash,
    /// Whether the code stays as it is now. If walrus encodes it again, offsets in it cannot be kept true.
    pub is_final: bool,
    pub additions: &'a Additions,
    /// The new file name for each section that links to a file which is rewritten too.
    pub links: &'a [(&'static str, String)],
}

impl Customs<'_> {
    /// The fate of each of the module's custom sections, in order.
    pub fn fates(&self, warnings: &mut Vec<String>) -> Vec<Fate> {
        let dwarf = self.module.has_dwarf().then(|| relocate(self.module.bytes, &self.code.moved)).transpose();
        let warn =
            |error| warnings.push(format!("dropped the DWARF debug information, which cannot be converted: {error:#}"));
        let mut dwarf = dwarf.map_err(warn).ok().flatten().map(HashMap::from_iter);
        let fate = |section: &CustomSectionReader| {
            let name = section.name();
            if name.starts_with(".debug_") {
                return dwarf_fate(name, dwarf.as_mut());
            }
            if name == "name" {
                let warn = |error| warnings.push(format!("dropped the name section, which is damaged: {error}"));
                let renumbered = self.additions.renumbering.names(section.data()).map_err(warn);
                return renumbered.map_or(Fate::Dropped, |names| names.map_or(Fate::Kept, Fate::Replaced));
            }
            let Some(what) = positional(name) else { return self.independent(section) };
            self.relocated(section).filter(|_| self.is_final).map_or_else(
                || {
                    warnings.push(format!("dropped {what} (`{name}`), which would not match the rewritten code"));
                    Fate::Dropped
                },
                Fate::Replaced,
            )
        };
        self.module.customs.iter().map(fate).collect()
    }

    /// The fate of a section that does not refer to positions in the code.
    fn independent(&self, section: &CustomSectionReader) -> Fate {
        match section.name() {
            "build_id" => Fate::Replaced(new_build_id(section.data(), self.build)),
            "target_features" => with_features(section.data(), self.additions).map_or(Fate::Kept, Fate::Replaced),
            _ => Fate::Kept,
        }
    }

    fn relocated(&self, section: &CustomSectionReader) -> Option<Vec<u8>> {
        if section.name().starts_with(ANNOTATIONS) {
            return self.annotations(section.data()).ok();
        }
        // A link's last segment is the file's name, and the rest says where such files are served from.
        let (_, file) = self.links.iter().find(|(name, _)| *name == section.name())?;
        let old = self.module.link(section.name())?;
        let folder = old.rsplit_once('/').filter(|_| old.contains("://")).map(|(folder, _)| format!("{folder}/"));
        let mut data = Vec::new();
        (folder.unwrap_or_default() + file).encode(&mut data);
        Some(data)
    }

    /// Branch hints and other annotations are lists of functions, each with its items by their offsets in its body.
    fn annotations(&self, data: &[u8]) -> Result<Vec<u8>> {
        let (mut old, mut new) = (BinaryReader::new(data, 0), Vec::new());
        let copy_number = |old: &mut BinaryReader, new: &mut Vec<u8>| old.read_var_u32().inspect(|it| it.encode(new));
        for _ in 0..copy_number(&mut old, &mut new)? {
            let function = WasmIndex(old.read_var_u32()?);
            self.additions.renumbering.moved(function).0.encode(&mut new);
            let body = self.module.body(function).context("no such function")?;
            let start = body.range().start as u64 - self.module.code_start();
            let moved = |offset: u64| self.code.moved.get(start + offset).context("no such instruction");
            for _ in 0..copy_number(&mut old, &mut new)? {
                (moved(old.read_var_u32()?.into())? - moved(0)?).encode(&mut new);
                let size = copy_number(&mut old, &mut new)?;
                new.extend(old.read_bytes(size as usize)?);
            }
        }
        Ok(new)
    }
}

const ANNOTATIONS: &str = "metadata.code.";

/// `relocated` holds the sections that changed, if the DWARF could be converted.
pub fn dwarf_fate(name: &str, relocated: Option<&mut HashMap<&str, Vec<u8>>>) -> Fate {
    match relocated {
        Some(relocated) if name != DROPPED_INDEX => relocated.remove(name).map_or(Fate::Kept, Fate::Replaced),
        _ => Fate::Dropped,
    }
}

/// What a section is, if it refers to positions in the code.
pub fn positional(section: &str) -> Option<&'static str> {
    match section {
        "metadata.code.branch_hint" => Some("the branch hints"),
        SOURCE_MAP_LINK => Some("the link to the source map"),
        DWARF_LINK => Some("the link to separate DWARF"),
        "linking" => Some("the linker's symbol table"),
        _ if section.starts_with("reloc.") => Some("the relocations"),
        _ if section.starts_with(ANNOTATIONS) => Some("the code annotations"),
        _ => None,
    }
}

/// A build id of the output's own, as long as the input's, so that the input's debug files do not match it.
pub fn new_build_id(old: &[u8], build: &blake3::Hash) -> Vec<u8> {
    let length = BinaryReader::new(old, 0).read_reader().map_or(16, |id| id.bytes_remaining());
    let mut id = vec![0; length];
    blake3::Hasher::new().update(build.as_bytes()).update(old).finalize_xof().fill(&mut id);
    let mut data = Vec::new();
    id.encode(&mut data);
    data
}

/// Adds to the features that the module says it uses, by which wasm-opt decides what to accept.
fn with_features(old: &[u8], additions: &Additions) -> Option<Vec<u8>> {
    let entry = |feature: &str| [&[b'+', feature.len() as u8], feature.as_bytes()].concat();
    let entries = additions.features().map(entry).filter(|entry| memchr::memmem::find(old, entry).is_none());
    let entries = Vec::from_iter(entries);
    let (mut reader, mut data) = (BinaryReader::new(old, 0), Vec::new());
    reader.read_var_u32().ok()?.checked_add(entries.len() as u32)?.encode(&mut data);
    data.extend(old[reader.current_position()..].iter().chain(entries.iter().flatten()));
    (!entries.is_empty()).then_some(data)
}
