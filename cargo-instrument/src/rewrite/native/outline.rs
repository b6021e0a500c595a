//! Opens an ELF file, and finds its functions without decoding their code.

use anyhow::{Result, ensure};

use super::bodies::{self, Bodies};
use super::code::Code;
use super::cpus;
use super::lines::Measures;
use super::program::Program;
use super::survey::Survey;
use super::unwind::Frames;
use crate::formats::dwarf;
use crate::formats::elf::Elf;
use crate::model::function::{Function, Shape};
use crate::model::probe::Probe;

/// The file's functions and unwind tables. This is enough to list and select functions, and quick to read.
pub struct Outline<'a> {
    code: Code<'a>,
    frames: Frames<'a>,
    bodies: Bodies<'a>,
    debug_file: Option<&'a [u8]>,
}

/// What a rewrite needs to know of the file, whichever functions are selected.
pub struct Decoded<'a> {
    pub(super) program: Program<'a>,
    /// Under `lines`.
    pub(super) measures: Option<Measures>,
    pub(super) has_debug_file: bool,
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
        let code = Code::new(cpus::of(&elf), elf);
        let frames = Frames::of(&code.elf, code.isa.conventions())?;
        let bodies = bodies::find(&code, &frames);
        ensure!(!bodies.is_empty(), "no function can be found in this ELF file");
        Ok(Self { code, frames, bodies, debug_file })
    }

    pub fn functions(&self) -> Vec<Function> {
        bodies::describe(&self.code, &self.bodies)
    }

    pub fn shapes(self) -> Vec<Shape> {
        Survey::of(&self.code, &self.frames, &self.bodies).shapes.raw
    }

    pub fn decode(self, probe: Probe) -> Decoded<'a> {
        let Self { code, frames, bodies, debug_file } = self;
        let dwarf_file = debug_file.unwrap_or(code.elf.bytes);
        let entries = bodies.iter().map(|body| body.entry).collect();
        let (survey, prologue_ends) =
            rayon::join(|| Survey::of(&code, &frames, &bodies), || dwarf::prologue_ends(dwarf_file, &entries));
        let program = Program { survey, prologue_ends, code, frames, bodies };
        let measures = (probe == Probe::Lines).then(|| Measures::of(&program));
        Decoded { program, measures, has_debug_file: debug_file.is_some() }
    }
}
