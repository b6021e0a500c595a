//! Everything that is known about the input before any function is changed.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use object::elf as abi;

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
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let code = Code::new(Elf::parse(bytes)?);
        let frames = Frames::of(&code.elf, code.isa.conventions())?;
        let bodies = bodies::find(&code, &frames);
        // A stripped library still names what it exports. A stripped program names almost nothing.
        ensure!(
            !bodies.is_empty() && (code.elf.is_library() || code.elf.section_of_kind(abi::SHT_SYMTAB).is_some()),
            "this ELF file has no function symbols, so it was probably stripped: instrument the unstripped file (link \
             without `-s`) and strip the output afterwards"
        );
        Ok(Self { code, frames, bodies })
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
        let Self { code, frames, bodies } = self;
        let entries = bodies.iter().map(|body| body.entry).collect();
        let (survey, prologue_ends) =
            rayon::join(|| Survey::of(&code, &frames, &bodies), || dwarf::prologue_ends(code.elf.bytes, &entries));
        Program { survey, prologue_ends, code, frames, bodies }
    }
}
