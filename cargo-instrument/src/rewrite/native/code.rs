//! Decodes the code of an ELF file, leaving out the data that its symbols mark in it.

use std::ops::Range;

use object::elf as abi;

use super::instruction::{Flow, Instruction, Reference};
use super::isa::Isa;
use crate::formats::elf::Elf;
use crate::model::function::Address;

pub struct Code<'a> {
    pub elf: Elf<'a>,
    pub isa: &'static dyn Isa,
    /// From the first byte of code to the last.
    pub span: Range<Address>,
    /// The addresses that the code may hold as plain numbers. Empty if it is position-independent.
    fixed: Range<Address>,
    /// In order of address.
    data: Vec<Range<Address>>,
    plt: Vec<Range<Address>>,
}

impl<'a> Code<'a> {
    pub fn new(isa: &'static dyn Isa, elf: Elf<'a>) -> Self {
        let fixed = elf.span(|section| elf.is_fixed() && section.has(abi::SHF_ALLOC));
        let plt = [".plt", ".plt.sec", ".plt.got", ".iplt"].map(|name| Some(elf.section(name)?.range()));
        let plt = plt.into_iter().flatten().collect();
        Self { isa, span: elf.span(|section| section.is_code()), fixed, data: marked_data(&elf), plt, elf }
    }

    pub fn for_each(&self, range: Range<Address>, mut each: impl FnMut(&Instruction)) {
        let mut at = range.start;
        let first = self.data.partition_point(|data| data.end <= range.start);
        let marked = self.data[first..].iter().take_while(|data| data.start < range.end).cloned();
        for data in marked.chain(std::iter::once(range.end..range.end)) {
            if at < data.start {
                match self.elf.read(at..data.start) {
                    Some(bytes) => self.isa.decode(bytes, at, &self.fixed, &mut |instruction| {
                        each(instruction);
                        true
                    }),
                    None => each(&Instruction::new(at, 1, Flow::Invalid)),
                }
                at = data.start;
            }
            while at < data.end.min(range.end) {
                let piece = Instruction::new(at, (data.end.min(range.end) - at).min(128) as u8, Flow::Data);
                each(&piece);
                at = piece.end();
            }
        }
    }

    pub fn instructions(&self, range: Range<Address>) -> Vec<Instruction> {
        let mut instructions = Vec::new();
        self.for_each(range, |instruction| instructions.push(*instruction));
        instructions
    }

    /// The instruction that starts at an address, if that is in a section of code.
    pub fn instruction_at(&self, address: Address) -> Option<Instruction> {
        let section = self.elf.code_sections().find(|section| section.range().contains(&address))?;
        let mut first = None;
        self.isa.decode(&section.bytes[(address - section.address) as usize..], address, &self.fixed, &mut |found| {
            first = Some(*found);
            false
        });
        first
    }

    pub fn got_slots(&self) -> impl Iterator<Item = Address> {
        let got = self.elf.sections.iter().filter(|section| section.is_loaded() && section.name.starts_with(b".got"));
        got.flat_map(|section| (0..section.size / 8).map(|slot| section.address + 8 * slot))
    }

    /// Whether an address is among the stubs that the linker made for calls to other modules and to ifuncs.
    pub fn is_in_plt(&self, address: Address) -> bool {
        self.plt.iter().any(|stubs| stubs.contains(&address))
    }

    /// Whether an address is in the table through which calls to other modules go.
    pub fn is_in_got(&self, address: Address) -> bool {
        self.elf.section_at(address).is_some_and(|section| section.name.starts_with(b".got"))
    }

    /// Where a call or a jump goes, directly or through the GOT.
    pub fn destination(&self, instruction: &Instruction) -> Option<Address> {
        instruction.target().or_else(|| match instruction.reference {
            Reference::Accesses(slot) if self.is_in_got(slot) => self.elf.pointer_at(slot),
            _ => None,
        })
    }
}

/// Data objects in code, and the literal pools that lie between the mapping symbols `$d` and `$x`.
fn marked_data(elf: &Elf) -> Vec<Range<Address>> {
    let is_mapping =
        |name: &[u8], kind: &[u8]| name.strip_prefix(kind).is_some_and(|rest| matches!(rest, [] | [b'.', ..]));
    let (mut starts, mut code_starts) = (Vec::new(), Vec::new());
    for symbol in &elf.symbols {
        let section = symbol.section.map(|index| &elf.sections[index]);
        let Some(section) = section.filter(|section| section.is_code() && section.range().contains(&symbol.address))
        else {
            continue;
        };
        let room = section.range().end - symbol.address;
        if symbol.is_function() || is_mapping(symbol.name, b"$x") {
            code_starts.push(symbol.address);
        } else if is_mapping(symbol.name, b"$d") {
            starts.push((symbol.address, room));
        } else if symbol.kind == abi::STT_OBJECT {
            starts.push((symbol.address, symbol.size.min(room)));
        }
    }
    starts.sort_unstable();
    code_starts.sort_unstable();
    let mut data: Vec<Range<Address>> = Vec::new();
    for (start, size) in starts {
        let next_code = code_starts.get(code_starts.partition_point(|&code| code < start));
        let end = next_code.map_or(start + size, |&code| code.min(start + size));
        match data.last_mut() {
            Some(last) if last.end >= start => last.end = last.end.max(end),
            _ => data.push(start..end),
        }
    }
    data
}
