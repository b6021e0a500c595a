//! Rewrites the files that a module links to, its source map and its separate DWARF, to match the new code.

use std::collections::HashMap;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use wasm_encoder::{CustomSection, Section};

use super::customs::{Fate, dwarf_fate};
use crate::formats::dwarf::relocate::relocate;
use crate::formats::wasm::offsets::OffsetMap;
use crate::formats::wasm::{DWARF_LINK, Outline, SOURCE_MAP_LINK};
use crate::rewrite::interface::LinkedFiles;

/// What a file's name cannot hold as it is in a URL.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

type Companion = (&'static str, Vec<u8>);

/// The URL, relative to the output, of each file that is written, by the section that links to it.
pub fn links(output: &str, files: &LinkedFiles, has_dwarf: bool) -> Vec<(&'static str, String)> {
    let map = files.source_map.as_ref().map(|map| (SOURCE_MAP_LINK, map.suffix));
    let dwarf = files.dwarf.as_ref().filter(|_| has_dwarf).map(|dwarf| (DWARF_LINK, dwarf.suffix));
    let url = |(section, suffix)| (section, format!("{}{suffix}", utf8_percent_encode(output, ESCAPED)));
    map.into_iter().chain(dwarf).map(url).collect()
}

/// `code_start` is the file offset of the new code section's content.
pub fn source_map(
    files: &LinkedFiles,
    module: &Outline,
    moved: &OffsetMap,
    code_start: usize,
) -> Result<Option<Companion>> {
    let Some(map) = &files.source_map else { return Ok(None) };
    let old_start = module.code_start();
    let text = map.content.relocate(|offset| Some(moved.get(offset.checked_sub(old_start)?)? + code_start as u64))?;
    Ok(Some((map.suffix, text.into_bytes())))
}

/// The separate file's DWARF sections, encoded, for the new code.
pub fn separate_dwarf(files: &LinkedFiles, moved: &OffsetMap, warnings: &mut Vec<String>) -> Option<Vec<u8>> {
    let file = files.dwarf.as_ref()?.content;
    let convert = || {
        let (mut relocated, mut encoded) = (HashMap::from_iter(relocate(file, moved)?), Vec::new());
        for section in Outline::read(file)?.customs.iter().filter(|section| section.name().starts_with(".debug_")) {
            let data = match dwarf_fate(section.name(), Some(&mut relocated)) {
                Fate::Kept => section.data().into(),
                Fate::Replaced(data) => data.into(),
                Fate::Dropped => continue,
            };
            CustomSection { name: section.name().into(), data }.append_to(&mut encoded);
        }
        anyhow::Ok(encoded)
    };
    convert().map_err(|error| warnings.push(format!("the separate DWARF cannot be converted: {error:#}"))).ok()
}

/// A separate debug file is the module with its DWARF.
pub fn debug_file(files: &LinkedFiles, output: &[&[u8]], dwarf: Vec<u8>) -> Companion {
    (files.dwarf.as_ref().map_or("", |file| file.suffix), [output, &[&dwarf]].concat().concat())
}
