//! AArch64. Every instruction is as long as a jump, so a probe replaces just one. The hard part is the jump's reach of
//! 128 MiB: see [`veneers`].

mod asm;
mod blocks;
mod checkpoints;
mod decode;
mod detour;
mod patch;
mod registers;
mod thunks;
mod veneers;

use std::ops::Range;

use anyhow::{Result, bail};
use object::elf as abi;

use super::backend::Backend;
use super::elf::Image;
use super::instruction::{Flow, Instruction};
use super::isa::Isa;
use super::job::{Job, Outcome};
use super::startup::Startup;
use super::text::Text;
use super::unwind::Conventions;
use crate::formats::elf::Elf;
use crate::model::function::Address;

const CONVENTIONS: Conventions = Conventions {
    stack_pointer: gimli::AArch64::SP,
    return_address: gimli::AArch64::X30,
    pushed_by_call: 0,
    vendor: gimli::Vendor::AArch64,
};

pub struct Aarch64;

impl Isa for Aarch64 {
    fn target(&self) -> &'static str {
        "aarch64-unknown-linux-gnu"
    }

    fn page(&self) -> u64 {
        64 << 10
    }

    fn conventions(&self) -> Conventions {
        CONVENTIONS
    }

    fn decode(&self, code: &[u8], at: Address, _fixed: &Range<Address>, each: &mut dyn FnMut(&Instruction) -> bool) {
        decode::all(code, at, each);
    }

    fn way_back(&self, elf: &Elf, at: Address) -> Option<Address> {
        let flow = |at| Some(decode::flow(u32::from_le_bytes(elf.read_array(at)?), at));
        let Flow::Jump(patch) = flow(at)? else { return None };
        (flow(patch)? == Flow::Next && flow(patch + 4)? == Flow::Jump(at + 4)).then_some(patch + 4)
    }

    fn link(&self, kind: abi::RelocationType, word: u32, place: Address, target: Address) -> Result<u32> {
        let low_bits = |scale: u32| word | (target.0 as u32 & 0xfff) >> scale << 10;
        Ok(match kind {
            abi::R_AARCH64_PREL32 => (target - place) as u32,
            abi::R_AARCH64_CALL26 | abi::R_AARCH64_JUMP26 => asm::aim(word, place, target)?,
            abi::R_AARCH64_ADR_PREL_PG_HI21 => word | asm::page_distance(place, target)?,
            abi::R_AARCH64_ADD_ABS_LO12_NC | abi::R_AARCH64_LDST8_ABS_LO12_NC => low_bits(0),
            abi::R_AARCH64_LDST16_ABS_LO12_NC => low_bits(1),
            abi::R_AARCH64_LDST32_ABS_LO12_NC => low_bits(2),
            abi::R_AARCH64_LDST64_ABS_LO12_NC => low_bits(3),
            abi::R_AARCH64_LDST128_ABS_LO12_NC => low_bits(4),
            _ => bail!("this build's runtime has a relocation of type {}: please report it with `rustc -V`", kind.0),
        })
    }
}

impl Backend for Aarch64 {
    fn emit_startup(&self, startup: &Startup, text: &mut Text) -> Result<()> {
        thunks::startup(&mut asm::Asm { text }, startup)
    }

    fn instrument(&self, job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome> {
        patch::instrument(job, text, image)
    }
}
