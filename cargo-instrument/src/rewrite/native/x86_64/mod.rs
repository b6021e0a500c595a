//! x86-64. A jump takes five bytes and an instruction may take one, so the hard part is making room for the jumps
//! that lead to the probes: see [`patch_sites`].

mod asm;
mod breakpoint;
mod checkpoints;
mod decode;
mod detour;
mod fast_path;
mod flags;
mod gates;
mod lines;
mod patch;
mod patch_sites;
mod redirect;
mod saving;
mod site_frame;
mod thunks;

use std::ops::Range;

use anyhow::{Result, bail};
use object::elf as abi;

use super::backend::Backend;
use super::elf::Image;
use super::instruction::Instruction;
use super::isa::Isa;
use super::job::{Job, Outcome};
use super::startup::Startup;
use super::text::Text;
use super::unwind::Conventions;
use crate::model::function::Address;

/// The bytes below the stack pointer that a function may use without moving it.
const RED_ZONE: i32 = 128;

const CONVENTIONS: Conventions = Conventions {
    stack_pointer: gimli::X86_64::RSP,
    return_address: gimli::X86_64::RA,
    pushed_by_call: 8,
    vendor: gimli::Vendor::Default,
};

pub struct X86_64;

impl Isa for X86_64 {
    fn target(&self) -> &'static str {
        "x86_64-unknown-linux-gnu"
    }

    fn page(&self) -> u64 {
        4096
    }

    fn conventions(&self) -> Conventions {
        CONVENTIONS
    }

    fn decode(&self, code: &[u8], at: Address, fixed: &Range<Address>, each: &mut dyn FnMut(&Instruction) -> bool) {
        decode::all(code, at, fixed, each);
    }

    fn link(&self, kind: abi::RelocationType, _word: u32, place: Address, target: Address) -> Result<u32> {
        match kind {
            abi::R_X86_64_PC32 | abi::R_X86_64_PLT32 => Ok((target - place) as u32),
            _ => bail!("this build's runtime has a relocation of type {}: please report it with `rustc -V`", kind.0),
        }
    }
}

impl Backend for X86_64 {
    fn emit_startup(&self, startup: &Startup, text: &mut Text) -> Result<()> {
        thunks::startup(&mut asm::Asm::new(text), startup)
    }

    fn instrument(&self, job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome> {
        patch::instrument(job, text, image)
    }
}
