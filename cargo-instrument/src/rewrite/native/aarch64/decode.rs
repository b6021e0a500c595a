//! Decodes A64 into the neutral form. Only branches and instructions that use their own address need telling apart.

use super::registers::{LR, X};
use crate::model::function::Address;
use crate::rewrite::native::instruction::{Flow, Instruction, Reference};

/// An instruction that is not a branch, but depends on where it is.
#[derive(Clone, Copy)]
pub enum Relative {
    /// `adr`.
    Address(X, Address),
    /// `adrp`.
    Page(X, Address),
    /// A load from a literal pool.
    Literal(Address),
}

fn signed(word: u32, low: u32, width: u32) -> i64 {
    i64::from((word << (32 - low - width)) as i32 >> (32 - width))
}

pub fn destination(word: u32) -> X {
    X(word & 31)
}

/// The register that is a load's base or an indirect branch's target.
pub fn base(word: u32) -> X {
    X(word >> 5 & 31)
}

/// The lowest bit and the width of a direct branch's offset.
pub fn branch_field(branch: u32) -> (u32, u32) {
    match branch {
        _ if branch & 0x7c00_0000 == 0x1400_0000 => (0, 26),
        _ if branch & 0x7e00_0000 == 0x3600_0000 => (5, 14),
        _ => (5, 19),
    }
}

pub fn relative(word: u32, at: Address) -> Option<Relative> {
    let distance = signed(word, 5, 19) << 2;
    let with_low_bits = distance | i64::from(word >> 29 & 3);
    match word & 0x9f00_0000 {
        0x1000_0000 => Some(Relative::Address(destination(word), at.offset(with_low_bits))),
        0x9000_0000 => Some(Relative::Page(destination(word), Address(at.0 & !0xfff).offset(with_low_bits << 12))),
        _ => (word & 0x3b00_0000 == 0x1800_0000).then(|| Relative::Literal(at.offset(distance))),
    }
}

pub fn is_vector_literal(word: u32) -> bool {
    word >> 26 & 1 != 0
}

/// Whether it adds two registers, as the last step towards a jump table's target does.
pub fn is_register_add(word: u32) -> bool {
    word & 0xff00_0000 == 0x8b00_0000
}

/// Whether it may change a vector or floating-point register. A system call clears the upper parts of SVE's.
pub fn may_change_vectors(word: u32) -> bool {
    let group = word >> 25 & 15;
    let is_vector_access = group & 0b0111 == 0b0110;
    group & 0b0111 == 0b0111 || is_vector_access || group <= 0b0010 || is_system_call(word)
}

fn is_system_call(word: u32) -> bool {
    word & 0xffe0_001f == 0xd400_0001
}

/// For an exclusive load or store, whether it is a load. Any other access between the two can make the store fail.
pub fn exclusive_load(word: u32) -> Option<bool> {
    // With the pair bit set, the two smaller sizes are `casp`.
    let is_exclusive = word & 0x3f80_0000 == 0x0800_0000 && word & 0x8020_0000 != 0x0020_0000;
    is_exclusive.then_some(word >> 22 & 1 != 0)
}

/// Whether any field that can name a register holds this one's number.
pub fn may_mention(word: u32, register: X) -> bool {
    let fields: &[u32] = match flow(word, Address(0)) {
        Flow::Jump(_) | Flow::Call(Some(_)) | Flow::Marker | Flow::Filler => &[],
        Flow::Branch(_) => &[0],
        _ if relative(word, Address(0)).is_some() => &[0],
        // Operations with an immediate.
        _ if word >> 26 & 7 == 0b100 && word >> 23 & 7 != 0b111 => &[0, 5],
        _ => &[0, 5, 10, 16],
    };
    fields.iter().any(|low| word >> low & 31 == register.0)
}

pub fn flow(word: u32, at: Address) -> Flow {
    let (low, width) = branch_field(word);
    let target = at.offset(signed(word, low, width) << 2);
    let is = |mask: u32, value: u32| word & mask == value;
    match word {
        _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target),
        _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target)),
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7c00_0000, 0x3400_0000) => Flow::Branch(target),
        _ if is(0xffff_fc1f, 0xd61f_0000) => Flow::IndirectJump,
        _ if is(0xffff_fc1f, 0xd63f_0000) => Flow::Call(None),
        // `ret`, `retaa` and `retab`.
        _ if is(0xffff_fc1f, 0xd65f_0000) || is(0xffff_fbff, 0xd65f_0bff) => Flow::Return,
        // The other branches to a register, and the compare-and-branch extension.
        _ if is(0xfe00_0000, 0xd600_0000) || is(0x7e00_0000, 0x7400_0000) => Flow::Invalid,
        0xd503_201f => Flow::Filler,
        // `bti`, and `paciasp` and `pacibsp`, which calls may land on too.
        _ if is(0xffff_ff3f, 0xd503_241f) || is(0xffff_ffbf, 0xd503_233f) => Flow::Marker,
        // GNU ld fills gaps with zeros, and lld with this pattern.
        0 | 0xd4d4_d4d4 => Flow::TrapFiller,
        // `brk`, `hlt` and `udf`.
        _ if is(0xffe0_001f, 0xd420_0000) || is(0xffe0_001f, 0xd440_0000) || word >> 16 == 0 => Flow::Stop,
        _ if matches!(word >> 25 & 15, 0b0001 | 0b0011) || word >> 25 == 0 => Flow::Invalid,
        _ => Flow::Next,
    }
}

pub fn all(code: &[u8], start: Address, each: &mut dyn FnMut(&Instruction) -> bool) {
    let (words, rest) = code.as_chunks();
    if !start.0.is_multiple_of(4) {
        each(&Instruction::new(start, 1, Flow::Invalid));
        return;
    }
    // The page that each register got from an `adrp`, to make whole addresses of the instructions that follow.
    let mut pages = [None; 32];
    let mut is_dead = false;
    for (word, offset) in words.iter().map(|&word| u32::from_le_bytes(word)).zip((0..).step_by(4)) {
        let mut instruction = convert(word, start + offset, &mut pages);
        // `-mharden-sls` puts `dsb`, `isb` or `sb` after jumps and returns, where they never run.
        if is_dead && word & 0xffff_f01f == 0xd503_301f && word >> 5 & 7 != 5 {
            instruction.flow = Flow::Filler;
        }
        is_dead = !instruction.falls_through() || (is_dead && instruction.is_filler());
        if is_dead || instruction.is_call() {
            pages[..if is_dead { 32 } else { 19 }].fill(None);
        }
        if !each(&instruction) {
            return;
        }
    }
    if !rest.is_empty() {
        each(&Instruction::new(start + 4 * words.len() as u64, rest.len() as u8, Flow::Invalid));
    }
}

fn convert(word: u32, at: Address, pages: &mut [Option<Address>; 32]) -> Instruction {
    const BTI_J: u32 = 1 << 7;
    let mut instruction = Instruction::new(at, 4, flow(word, at));
    let page = pages[base(word).0 as usize];
    let low_bits = u64::from(word >> 10 & 0xfff);
    let is_access = word >> 25 & 0b0101 == 0b0100;
    let mut address_bits = 0;
    if !is_access || word >> 22 & 1 != 0 || word & 0x3e80_0000 == 0x3880_0000 {
        pages[destination(word).0 as usize].take_if(|_| instruction.flow == Flow::Next);
    }
    match (relative(word, at), page) {
        _ if instruction.target().is_some() => {
            let (low, width) = branch_field(word);
            address_bits = ((1 << width) - 1) << low;
        }
        (Some(relative), _) => {
            address_bits = 0x60ff_ffe0;
            match relative {
                Relative::Page(register, page) => pages[register.0 as usize] = Some(page),
                Relative::Address(_, address) => instruction.reference = Reference::Takes(address),
                Relative::Literal(address) => instruction.reference = Reference::Accesses(address),
            }
        }
        (None, Some(page)) if word & 0xffc0_0000 == 0x9100_0000 => {
            (address_bits, instruction.reference) = (0xfff << 10, Reference::Takes(page + low_bits));
        }
        (None, Some(page)) if word & 0x3b00_0000 == 0x3900_0000 => {
            let scale = if word & 0x0480_0000 == 0x0480_0000 { 4 } else { word >> 30 };
            (address_bits, instruction.reference) = (0xfff << 10, Reference::Accesses(page + (low_bits << scale)));
        }
        _ => {}
    }
    instruction.shape = (word & !address_bits).into();
    instruction.may_trap = is_access;
    instruction.is_system_call = is_system_call(word);
    instruction.movable = match instruction.flow {
        Flow::Call(None) => base(word) != LR,
        Flow::Marker => word & 0xffff_ff3f != 0xd503_241f || word & BTI_J == 0,
        Flow::Invalid | Flow::TrapFiller => false,
        _ => true,
    };
    instruction
}
