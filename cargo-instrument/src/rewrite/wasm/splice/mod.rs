//! Changes a module without decoding it: copies its bytes, with code inserted into functions and entries added to the
//! ends of sections. Nothing is renumbered, unless an import is added.

mod additions;
mod code;
mod customs;
mod linked;
pub mod renumber;

use anyhow::{Context, Result};
use wasm_encoder::{Encode, SectionId};
use wasmparser::BinaryReader;

pub use self::additions::{Additions, Entries};
pub use self::code::{Code, Editor};
use self::customs::{Customs, Fate};
pub use self::customs::{new_build_id, positional};
pub use self::linked::ESCAPED;
pub use self::renumber::{Patch, Renumbering};
use crate::formats::wasm::{HEADER_SIZE, Outline, Section};
use crate::rewrite::interface::{Contents, LinkedFiles, Piece};

/// The sections in the order that a module must have them.
const ORDER: [SectionId; 13] = {
    use SectionId::*;
    [Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount, Code, Data]
};

pub struct Splice<'a> {
    pub module: &'a Outline<'a>,
    pub additions: &'a Additions,
    pub build: &'a blake3::Hash,
    /// The output's file name and the files that the input links to, unless walrus goes on to encode the code again.
    pub linked: Option<(&'a str, &'a LinkedFiles<'a>)>,
}

pub struct Spliced {
    pub contents: Contents,
    /// The file offset of the code section's content.
    pub code_start: usize,
    pub companions: Vec<(&'static str, Vec<u8>)>,
}

impl Splice<'_> {
    pub fn assemble(&self, mut code: Code, warnings: &mut Vec<String>) -> Result<Spliced> {
        let module = self.module;
        let separate = self.linked.and_then(|(_, files)| linked::separate_dwarf(files, &code.moved, warnings));
        let links = self.linked.map(|(name, files)| linked::links(name, files, separate.is_some())).unwrap_or_default();
        let (is_final, additions) = (self.linked.is_some(), self.additions);
        let customs = Customs { module, code: &code, build: self.build, is_final, additions, links: &links };
        let mut fates = customs.fates(warnings).into_iter();

        let mut writer = Writer { pieces: vec![Piece::Kept(0..HEADER_SIZE)], size: HEADER_SIZE };
        let mut code_start = 0;
        for (id, section) in self.layout() {
            let patched = section.map(|section| additions.renumbering.section(module, section)).transpose();
            let patched = patched.context(super::validate::INVALID)?.flatten();
            match (section, additions.sections().find(|&(added, _)| u8::from(added) == id)) {
                (_, Some((_, entries))) => {
                    let content = patched.as_deref().or(section.map(|section| &module.bytes[section.content.clone()]));
                    writer.add(id, extended(content, entries).context(super::validate::INVALID)?);
                }
                _ if patched.is_some() => _ = writer.add(id, patched.unwrap_or_default()),
                _ if id == u8::from(SectionId::Code) => code_start = writer.add(id, std::mem::take(&mut code.content)),
                (Some(section @ Section { name: Some(name), .. }), _) => match fates.next().unwrap_or(Fate::Kept) {
                    Fate::Kept => writer.keep(section),
                    Fate::Replaced(data) => writer.add_custom(name, data),
                    Fate::Dropped => {}
                },
                (section, _) => section.into_iter().for_each(|section| writer.keep(section)),
            }
        }
        let contents = Contents { head: Vec::new(), rest: writer.pieces };

        let mut companions = Vec::new();
        if let Some((_, files)) = self.linked {
            companions.extend(linked::source_map(files, module, &code.moved, code_start)?);
            companions.extend(separate.map(|dwarf| linked::debug_file(files, &contents.pieces(module.bytes), dwarf)));
        }
        Ok(Spliced { contents, code_start, companions })
    }

    /// The id of each section of the output, and the input's section if it has that one.
    fn layout(&self) -> Vec<(u8, Option<&Section<'_>>)> {
        let rank = |id: u8| ORDER.iter().position(|&known| u8::from(known) == id);
        let mut layout = Vec::from_iter(self.module.sections.iter().map(|section| (section.id, Some(section))));
        for id in self.additions.sections().map(|(id, _)| id).chain([SectionId::Code]).map(u8::from) {
            if layout.iter().all(|&(present, _)| present != id) {
                // `dylink.0` must stay the first section.
                let precedes = |&(other, section): &(u8, Option<&Section>)| match section.and_then(|it| it.name) {
                    Some(name) => name.starts_with("dylink"),
                    None => rank(other) < rank(id),
                };
                layout.insert(layout.iter().rposition(precedes).map_or(0, |last| last + 1), (id, None));
            }
        }
        layout
    }
}

/// The content of a section with more entries at its end.
pub fn extended(content: Option<&[u8]>, added: &Entries) -> wasmparser::Result<Vec<u8>> {
    let mut old = BinaryReader::new(content.unwrap_or(&[0]), 0);
    let mut new = Vec::new();
    old.read_var_u32()?.saturating_add(added.count).encode(&mut new);
    new.extend(old.read_bytes(old.bytes_remaining())?);
    new.extend(&added.bytes);
    Ok(new)
}

struct Writer {
    pieces: Vec<Piece>,
    size: usize,
}

impl Writer {
    fn keep(&mut self, section: &Section) {
        self.size += section.content.end - section.start;
        self.pieces.push(Piece::Kept(section.start..section.content.end));
    }

    /// Gives the file offset of the content.
    fn add(&mut self, id: u8, content: Vec<u8>) -> usize {
        let mut header = vec![id];
        content.len().encode(&mut header);
        let start = self.size + header.len();
        self.size = start + content.len();
        self.pieces.extend([header, content].map(Piece::New));
        start
    }

    fn add_custom(&mut self, name: &str, data: Vec<u8>) {
        let mut content = Vec::new();
        name.encode(&mut content);
        content.extend(data);
        self.add(SectionId::Custom.into(), content);
    }
}
