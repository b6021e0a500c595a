//! Everything that is known about the input before any function is changed.

use anyhow::{Result, ensure};
use object::elf as abi;

use super::bodies::{self, Body};
use super::code::Code;
use super::elf::Elf;
use super::survey::Survey;
use super::unwind::Frames;

pub struct Program<'a> {
    pub code: Code<'a>,
    pub frames: Frames<'a>,
    /// A function's id is its index here.
    pub bodies: Vec<Body<'a>>,
    pub survey: Survey,
}

impl<'a> Program<'a> {
    pub fn analyse(elf: &'a Elf<'a>) -> Result<Self> {
        let (code, frames, bodies) = functions_of(elf)?;
        let survey = Survey::of(&code, &frames, &bodies);
        Ok(Self { code, frames, bodies, survey })
    }
}

/// The first half of the analysis, which decodes almost nothing.
pub fn functions_of<'a>(elf: &'a Elf<'a>) -> Result<(Code<'a>, Frames<'a>, Vec<Body<'a>>)> {
    let code = Code::new(elf);
    let frames = Frames::of(elf, code.isa.conventions())?;
    let bodies = bodies::find(&code, &frames);
    // A stripped library still names what it exports, which is worth having. A stripped program names next to nothing.
    ensure!(
        !bodies.is_empty() && (elf.is_library() || elf.section_of_kind(abi::SHT_SYMTAB).is_some()),
        "this ELF file has no function symbols, so it was probably stripped: instrument the unstripped file (link \
         without `-s`) and strip the output afterwards"
    );
    Ok((code, frames, bodies))
}
