//! An assembler for the few A64 instructions that probes use. Encodings are from the Arm Architecture Reference
//! Manual, "A64 Base Instruction Descriptions".

use anyhow::{Result, ensure};

use super::decode::{self, branch_field};
pub use super::registers::{FP, IP0, IP1, LR, SP, X, ZERO};
use crate::model::function::Address;
use crate::rewrite::native::text::Text;

/// A system register that holds status.
#[derive(Clone, Copy)]
pub enum Status {
    Flags = 0x1b_4200,
    FloatingPoint = 0x1b_4420,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Store = 0,
    Load = 1 << 22,
}

pub const UDF: u32 = 0;
pub const BTI_C: u32 = 0xd503_245f;
/// Removes the signature from `x30`. Like `bti`, it does nothing on a processor without the feature.
pub const XPACLRI: u32 = 0xd503_20ff;
pub const B: u32 = 0x1400_0000;
pub const BL: u32 = 0x9400_0000;

pub fn cbz(register: X) -> u32 {
    0xb400_0000 | register.0
}

pub fn cbnz(register: X) -> u32 {
    0xb500_0000 | register.0
}

/// `tbnz` on the sign bit.
pub fn if_negative(register: X) -> u32 {
    0xb7f8_0000 | register.0
}

pub fn br(target: X) -> u32 {
    0xd61f_0000 | target.0 << 5
}

pub fn blr(target: X) -> u32 {
    0xd63f_0000 | target.0 << 5
}

pub fn ret(target: X) -> u32 {
    0xd65f_0000 | target.0 << 5
}

/// `add` or `sub`, of a number below 4096.
pub fn add(to: X, from: X, amount: i32) -> u32 {
    (if amount < 0 { 0xd100_0000 } else { 0x9100_0000 }) | amount.unsigned_abs() << 10 | from.0 << 5 | to.0
}

/// `add` of a number of 4096-byte pages.
pub fn add_pages(to: X, from: X, pages: u32) -> u32 {
    0x9140_0000 | pages << 10 | from.0 << 5 | to.0
}

/// `add to, base, index, lsl 3`.
pub fn add_words(to: X, base: X, index: X) -> u32 {
    0x8b00_0c00 | index.0 << 16 | base.0 << 5 | to.0
}

pub fn add_register(to: X, from: X, other: X) -> u32 {
    0x8b00_0000 | other.0 << 16 | from.0 << 5 | to.0
}

pub fn sub(to: X, from: X, other: X) -> u32 {
    0xcb00_0000 | other.0 << 16 | from.0 << 5 | to.0
}

/// `madd to, from, other, xzr`.
pub fn mul(to: X, from: X, other: X) -> u32 {
    0x9b00_7c00 | other.0 << 16 | from.0 << 5 | to.0
}

pub fn bic(to: X, from: X, cleared: X) -> u32 {
    0x8a20_0000 | cleared.0 << 16 | from.0 << 5 | to.0
}

pub fn ubfx(to: X, from: X, low: u32, width: u32) -> u32 {
    0xd340_0000 | low << 16 | (low + width - 1) << 10 | from.0 << 5 | to.0
}

/// `ldr` or `str`.
pub fn word(access: Access, register: X, base: X, offset: u32) -> u32 {
    0xf900_0000 | access as u32 | (offset / 8) << 10 | base.0 << 5 | register.0
}

/// `ldr` or `str` of 32 bits.
pub fn half(access: Access, register: X, base: X) -> u32 {
    0xb900_0000 | access as u32 | base.0 << 5 | register.0
}

/// `ldr` of 32 bits from `[base, index, lsl 2]`.
pub fn load_half_at(to: X, base: X, index: X) -> u32 {
    0xb860_7800 | index.0 << 16 | base.0 << 5 | to.0
}

/// `ldp` or `stp`.
pub fn pair(access: Access, first: X, second: X, base: X, offset: i32) -> u32 {
    0xa900_0000 | access as u32 | ((offset / 8) as u32 & 0x7f) << 15 | second.0 << 10 | base.0 << 5 | first.0
}

/// `stp first, second, [sp, -bytes]!`.
pub fn push(first: X, second: X, bytes: i32) -> u32 {
    pair(Access::Store, first, second, SP, -bytes) | 1 << 23
}

/// `ldp first, second, [sp], bytes`.
pub fn pop(first: X, second: X, bytes: i32) -> u32 {
    pair(Access::Load, first, second, SP, bytes) ^ 0b11 << 23
}

/// `ldp` or `stp` of `q<first>` and the next, at their own offset in an array at `sp`.
pub fn vector_pair(access: Access, first: u32) -> u32 {
    0xad00_0000 | access as u32 | first << 15 | (first + 1) << 10 | SP.0 << 5 | first
}

/// `ldr` or `str` of an SVE vector or predicate, `slot` times its own size from `sp`.
pub fn scalable(access: Access, is_vector: bool, register: u32, slot: u32) -> u32 {
    let operation = if access == Access::Load { 0x8580_0000 } else { 0xe580_0000 };
    operation | u32::from(is_vector) << 14 | (slot >> 3) << 16 | (slot & 7) << 10 | SP.0 << 5 | register
}

/// `addvl sp, sp, vectors`.
pub fn add_vectors(vectors: i32) -> u32 {
    0x0420_5000 | SP.0 << 16 | (vectors as u32 & 0x3f) << 5 | SP.0
}

pub fn ldxr(to: X, base: X) -> u32 {
    0xc85f_7c00 | base.0 << 5 | to.0
}

pub fn stxr(failed: X, value: X, base: X) -> u32 {
    0xc800_7c00 | failed.0 << 16 | base.0 << 5 | value.0
}

pub fn mrs(to: X, status: Status) -> u32 {
    0xd520_0000 | status as u32 | to.0
}

pub fn msr(status: Status, from: X) -> u32 {
    0xd500_0000 | status as u32 | from.0
}

/// A load of what a literal load reads, from the address in `base`. `None` for a prefetch.
pub fn load_like(literal: u32, base: X) -> Option<u32> {
    let operation = match (decode::is_vector_literal(literal), literal >> 30) {
        (false, 0) => 0xb940_0000,
        (false, 1) => 0xf940_0000,
        (false, 2) => 0xb980_0000,
        (true, 0) => 0xbd40_0000,
        (true, 1) => 0xfd40_0000,
        (true, 2) => 0x3dc0_0000,
        _ => return None,
    };
    Some(operation | base.0 << 5 | literal & 31)
}

/// `adrp` and `add`, for code at `at`.
pub fn address_of(to: X, at: Address, target: Address) -> Result<[u32; 2]> {
    Ok([0x9000_0000 | page_distance(at, target)? | to.0, add(to, to, (target.0 & 0xfff) as i32)])
}

/// The immediate bits of an `adrp` at `at`.
pub fn page_distance(at: Address, target: Address) -> Result<u32> {
    let pages = Address(target.0 & !0xfff).distance_from(Address(at.0 & !0xfff)) >> 12;
    ensure!((-1 << 20..1 << 20).contains(&pages), "the address {target} is more than 4 GiB from {at}");
    Ok((pages as u32 & 3) << 29 | (pages as u32 >> 2 & 0x7_ffff) << 5)
}

/// A direct branch of any kind, at `at`, with another target.
pub fn aim(branch: u32, at: Address, target: Address) -> Result<u32> {
    let (low, width) = branch_field(branch);
    let (words, mask) = (target.distance_from(at) >> 2, (1 << width) - 1);
    ensure!((-1 << (width - 1)..1 << (width - 1)).contains(&words), "a branch at {at} cannot reach {target}");
    Ok(branch & !(mask << low) | (words as u32 & mask) << low)
}

pub struct Asm<'t> {
    pub text: &'t mut Text,
}

/// A branch whose target is not emitted yet.
#[must_use]
pub struct Forward(u32, Address);

impl Asm<'_> {
    pub fn here(&self) -> Address {
        self.text.here()
    }

    pub fn emit(&mut self, instructions: impl IntoIterator<Item = u32>) {
        self.text.bytes.extend(instructions.into_iter().flat_map(u32::to_le_bytes));
    }

    pub fn address(&mut self, to: X, target: Address) -> Result<()> {
        address_of(to, self.here(), target).map(|both| self.emit(both))
    }

    /// `movz` and `movk`.
    pub fn number(&mut self, to: X, value: u32) {
        self.emit([0xd280_0000 | (value & 0xffff) << 5 | to.0]);
        self.emit((value >> 16 != 0).then_some(0xf2a0_0000 | (value >> 16) << 5 | to.0));
    }

    pub fn branch(&mut self, branch: u32, target: Address) -> Result<()> {
        aim(branch, self.here(), target).map(|aimed| self.emit([aimed]))
    }

    /// `b` or `bl`, through `x16` if the target is out of reach.
    pub fn branch_to_function(&mut self, branch: u32, target: Address) -> Result<()> {
        if self.branch(branch, target).is_err() {
            self.address(IP0, target)?;
            self.emit([if branch == BL { blr(IP0) } else { br(IP0) }]);
        }
        Ok(())
    }

    pub fn forward(&mut self, branch: u32) -> Forward {
        let forward = Forward(branch, self.here());
        self.emit([branch]);
        forward
    }

    pub fn bind(&mut self, Forward(branch, at): Forward) -> Result<()> {
        let aimed = aim(branch, at, self.here())?;
        self.text.at_mut(at)[..4].copy_from_slice(&aimed.to_le_bytes());
        Ok(())
    }
}
