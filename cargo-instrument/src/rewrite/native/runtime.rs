//! Links the injected runtime, which the build compiled to an object file, into the output.

use anyhow::{Context, Result};
use index_vec::{IndexVec, index_vec};
use object::elf as abi;
use zerocopy::IntoBytes;

use super::elf::NewSymbol;
use super::isa::Isa;
use super::text::Text;
use crate::formats::elf::{Elf, Section, SectionIndex};
use crate::formats::profile::layout;
use crate::model::function::Address;

// Some of it only the runtime uses.
#[allow(dead_code)]
#[path = "../../../runtime/settings.rs"]
pub mod settings;

/// The runtime, laid out and relocated.
pub struct Runtime<'a> {
    /// The initial contents of the data segment.
    pub data: Vec<u8>,
    /// Bytes of zeros after the data.
    pub zeroed: u64,
    /// Its unwind entries, as they would be at address [`Self::frames_address`].
    pub frames: Vec<u8>,
    pub frames_address: Address,
    /// Starts with the runtime's code and constants.
    pub text: Text,
    /// Zeroed memory for the rewriter's own use.
    pub reserved: Address,
    object: Elf<'a>,
    /// The address of each of the object's sections.
    addresses: IndexVec<SectionIndex, Address>,
}

impl<'a> Runtime<'a> {
    /// Lays out data from `start`, then `reserve` more zeroed bytes, then code from the next page.
    pub fn link(isa: &dyn Isa, object: &'a [u8], start: Address, reserve: u64) -> Result<Self> {
        let object = Elf::parse_headers(object)?;
        let mut addresses = index_vec![Address(0); object.sections.len()];
        let mut lay_out = |from: Address, wanted: &dyn Fn(&Section) -> bool| {
            let mut end = from;
            for (section, address) in object.sections.iter().zip(&mut addresses) {
                if section.has(abi::SHF_ALLOC) && wanted(section) {
                    *address = end.align_up(section.alignment);
                    end = *address + section.size;
                }
            }
            end.align_up(64)
        };
        let is_frames = |section: &Section| section.name == b".eh_frame";
        let data_end = lay_out(start, &|section| section.has(abi::SHF_WRITE) && section.kind != abi::SHT_NOBITS);
        let reserved = lay_out(data_end, &|section| section.kind == abi::SHT_NOBITS);
        let text_start = (reserved + reserve).align_up(isa.page());
        let frames_address = lay_out(text_start, &|section| !section.has(abi::SHF_WRITE) && !is_frames(section));
        let end = lay_out(frames_address, &is_frames);

        let mut runtime = Self {
            data: vec![0; (data_end - start) as usize],
            zeroed: reserved + reserve - data_end,
            frames: Vec::new(),
            frames_address,
            text: Text::new(text_start, isa.conventions()),
            reserved,
            object,
            addresses,
        };
        let mut code = vec![0; (end - text_start) as usize];
        for (index, section) in runtime.object.sections.iter_enumerated().filter(|(_, section)| section.is_loaded()) {
            let (address, bytes) = (runtime.addresses[index], runtime.relocated(isa, index)?);
            let (segment, origin) =
                if address < text_start { (&mut runtime.data, start) } else { (&mut code, text_start) };
            segment[(address - origin) as usize..][..section.bytes.len()].copy_from_slice(&bytes);
        }
        runtime.frames = code.split_off((frames_address - text_start) as usize);
        runtime.text.bytes = code;
        for symbol in runtime.object.symbols.iter().filter(|symbol| symbol.is_function()) {
            let address = runtime.addresses[symbol.section.unwrap_or_default()] + symbol.address.0;
            let name = match rustc_demangle::try_demangle(&String::from_utf8_lossy(symbol.name)) {
                Ok(name) => format!("__instrument_{name:#}").into_bytes(),
                Err(_) => symbol.name.to_vec(),
            };
            runtime.text.symbols.push(NewSymbol { name, address, size: symbol.size });
        }
        Ok(runtime)
    }

    fn relocated(&self, isa: &dyn Isa, index: SectionIndex) -> Result<Vec<u8>> {
        let mut bytes = self.object.sections[index].bytes.to_vec();
        let tables = self
            .object
            .sections
            .iter()
            .filter(|table| table.kind == abi::SHT_RELA && table.relocated_section() == index);
        for relocation in tables.flat_map(Section::relocations) {
            let symbol = &self.object.symbols[relocation.symbol];
            let section = symbol.section.with_context(|| {
                format!("this build's runtime needs `{}`: please report it with `rustc -V`", symbol.name.escape_ascii())
            })?;
            let target = (self.addresses[section] + symbol.address.0).offset(relocation.addend);
            let at = self.addresses[index] + relocation.place.0;
            let word: &mut [u8; 4] = bytes[relocation.place.0 as usize..].first_chunk_mut().expect("rustc wrote it");
            *word = isa.link(relocation.kind, u32::from_le_bytes(*word), at, target)?.to_le_bytes();
        }
        Ok(bytes)
    }

    /// The address of one of its exported functions.
    pub fn function(&self, name: &str) -> Address {
        let symbol = self.text.symbols.iter().find(|symbol| symbol.name == name.as_bytes());
        symbol.expect("the runtime defines it").address
    }

    /// The address of the variable that has a section to itself.
    pub fn variable(&self, section: &str) -> Address {
        let index = self.object.sections.position(|found| found.name == section.as_bytes());
        self.addresses[index.expect("the runtime defines it")]
    }

    /// Fills in the settings. They are its only data with an initial value, so they start the data segment.
    pub fn set(&mut self, settings: &settings::Settings) {
        self.data[..size_of::<settings::Settings>()].copy_from_slice(settings.as_bytes());
    }
}
