//! The loaded part of the input, while it is being patched.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{self as abi, Sym64};

use crate::formats::elf::{Elf, Section, SectionIndex, Segment, Symbol};
use crate::model::function::Address;

/// A copy of the input's loaded part, which is being changed.
pub struct Image<'a> {
    pub(super) elf: &'a Elf<'a>,
    pub(super) bytes: Vec<u8>,
    /// The dynamic tags to set.
    pub(super) tags: BTreeMap<abi::DynamicTag, u64>,
    pub(super) entry: Address,
    pub(super) segments: Vec<Segment>,
    /// New contents for sections that are not loaded.
    pub(super) replaced: BTreeMap<SectionIndex, Vec<u8>>,
}

impl<'a> Image<'a> {
    pub fn new(elf: &'a Elf<'a>) -> Self {
        let segments = elf
            .segments
            .iter()
            .filter(|segment| segment.file_size != 0)
            .map(|segment| segment.offset + segment.file_size);
        let sections =
            elf.sections.iter().filter(|section| section.is_loaded()).map(|section| section.offset + section.size);
        let bytes = elf.bytes[..segments.chain(sections).max().unwrap_or(0) as usize].to_vec();
        Self {
            elf,
            bytes,
            tags: BTreeMap::new(),
            entry: elf.entry(),
            segments: elf.segments.clone(),
            replaced: BTreeMap::new(),
        }
    }

    /// Some of the input's bytes as they now are.
    pub fn read(&self, range: Range<Address>) -> Result<&[u8]> {
        Ok(&self.bytes[self.stored(range)?])
    }

    fn stored(&self, range: Range<Address>) -> Result<Range<usize>> {
        let start = range.start;
        self.elf.file_range(range).with_context(|| format!("this ELF file is damaged: address {start} is not in it"))
    }

    pub fn patch(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let range = self.stored(address..address + bytes.len() as u64)?;
        self.bytes[range].copy_from_slice(bytes);
        Ok(())
    }

    /// Makes the word at `slot` point to `target` once it is loaded.
    pub fn set_pointer(&mut self, slot: Address, target: Address) -> Result<()> {
        if let Some(relocation) = self.elf.dynamic.relocation_at(slot) {
            self.put(relocation.addend_at, &target.0.to_le_bytes());
        }
        self.patch(slot, &target.0.to_le_bytes())
    }

    pub fn set_symbol_address(&mut self, symbol: &Symbol, address: Address) {
        self.put(symbol.entry + offset_of!(Sym64<LE>, st_value) as u64, &address.0.to_le_bytes());
    }

    /// Lets code run in the read-only segment that holds an address.
    pub fn make_executable(&mut self, address: Address) {
        let holds =
            |segment: &&mut Segment| segment.kind == abi::PT_LOAD && address - segment.address < segment.file_size;
        self.segments.iter_mut().filter(holds).for_each(|segment| segment.flags.0 |= abi::PF_X.0);
    }

    pub fn set_entry(&mut self, entry: Address) {
        self.entry = entry;
    }

    pub fn set_tag(&mut self, tag: abi::DynamicTag, address: Address) {
        self.tags.insert(tag, address.0);
    }

    /// Changes all the bytes of a section, but not its size.
    pub(super) fn set_section(&mut self, index: SectionIndex, bytes: Vec<u8>) {
        match self.elf.sections[index] {
            section if section.is_loaded() => self.put(section.offset, &bytes),
            _ => drop(self.replaced.insert(index, bytes)),
        }
    }

    pub(super) fn put(&mut self, offset: u64, bytes: &[u8]) {
        self.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// A section as it now is, patches included.
    pub(super) fn contents(&self, section: &Section) -> Vec<u8> {
        let start = section.offset as usize;
        self.bytes.get(start..start + section.bytes.len()).unwrap_or(section.bytes).to_vec()
    }
}
