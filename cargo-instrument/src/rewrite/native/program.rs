//! Everything that is known about the input before any function is changed.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::bodies::{self, Bodies, Body};
use super::code::Code;
use super::survey::Survey;
use super::unwind::Frames;
use crate::formats::dwarf;
use crate::formats::elf::Elf;
use crate::model::function::{Address, Function, Shape};

/// The file's functions and unwind tables. This is enough to list and select functions, and quick to read.
pub struct Outline<'a> {
    code: Code<'a>,
    frames: Frames<'a>,
    bodies: Bodies<'a>,
    pub(super) debug_file: Option<&'a [u8]>,
}

/// An outline, and what decoding all of its code shows.
pub struct Program<'a> {
    pub code: Code<'a>,
    pub frames: Frames<'a>,
    pub bodies: Bodies<'a>,
    pub survey: Survey,
    /// By a function's entry, the address at which a debugger puts a breakpoint on it.
    pub prologue_ends: HashMap<Address, Address>,
}

impl Program<'_> {
    /// The padding after each part of a function.
    pub fn padding_after(&self, body: &Body) -> Vec<Range<Address>> {
        body.parts.iter().filter_map(|part| Some(part.end..*self.survey.padding.get(&part.end)?)).collect()
    }
}

impl<'a> Outline<'a> {
    /// `debug_file` has the symbols and DWARF that were stripped from `bytes`.
    pub fn read(bytes: &'a [u8], debug_file: Option<&'a [u8]>) -> Result<Self> {
        let mut elf = Elf::parse(bytes)?;
        ensure!(
            !elf.sections.is_empty(),
            "this ELF file has no section headers, as after `sstrip` or a packer: give the file from before that step"
        );
        // Kept relocations refer to the file's own symbols.
        if let Some(debug_file) = debug_file.filter(|_| !elf.has_local_symbols() && elf.section(".rela.text").is_none())
        {
            elf.add_symbols_of(&Elf::parse_debug_file(debug_file)?);
        }
        let code = Code::new(elf);
        let frames = Frames::of(&code.elf, code.isa.conventions())?;
        let bodies = bodies::find(&code, &frames);
        ensure!(!bodies.is_empty(), "no function can be found in this ELF file");
        Ok(Self { code, frames, bodies, debug_file })
    }

    pub fn functions(&self) -> Vec<Function> {
        bodies::describe(&self.code, &self.bodies)
    }

    pub fn shapes(self) -> Vec<Shape> {
        self.analyse().survey.shapes.raw
    }

    pub(super) fn elf(&self) -> &Elf<'a> {
        &self.code.elf
    }

    pub(super) fn analyse(self) -> Program<'a> {
        let Self { code, frames, bodies, debug_file } = self;
        let dwarf_file = debug_file.unwrap_or(code.elf.bytes);
        let entries = bodies.iter().map(|body| body.entry).collect();
        let (survey, prologue_ends) =
            rayon::join(|| Survey::of(&code, &frames, &bodies), || dwarf::prologue_ends(dwarf_file, &entries));
        Program { survey, prologue_ends, code, frames, bodies }
    }
}
