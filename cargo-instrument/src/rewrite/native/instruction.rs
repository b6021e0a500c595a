//! A decoded instruction, in terms that hold for every instruction set.

use std::ops::Range;

use crate::model::function::Address;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: Address,
    pub length: u8,
    pub flow: Flow,
    pub reference: Reference,
    /// Whether it does the same at another address, once what it refers to is adjusted.
    pub movable: bool,
    /// Whether a signal is likely to find it running: a load, a division or a system call.
    pub may_trap: bool,
    /// Whether it calls the kernel, which may not return, or may return in a new thread or process as well.
    pub is_system_call: bool,
    /// Whether it uses `gs` or sets `fs`, which only programs with their own idea of threads do.
    pub takes_segment: bool,
    /// Whether it reads status flags that were last set before a call returned, which only hand-written code does.
    pub reads_callee_flags: bool,
    /// A hash of the operation and its operands, without addresses.
    pub shape: u64,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow<Target = Address> {
    Next,
    /// Marks where indirect branches may land, and goes on.
    Marker,
    /// Does nothing, as compilers put between functions.
    Filler,
    /// Traps, as linkers put between functions.
    TrapFiller,
    /// The target is known for a direct call.
    Call(Option<Target>),
    Jump(Target),
    /// A conditional jump.
    Branch(Target),
    IndirectJump,
    Return,
    /// Traps on purpose.
    Stop,
    /// Bytes that a symbol marks as data.
    Data,
    /// Bytes that are no instruction of a user program.
    Invalid,
}

/// An address that an instruction names without branching to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<Target = Address> {
    None,
    /// Computes it.
    Takes(Target),
    /// Holds a number that would be this address in a program with fixed addresses.
    MayTake(Target),
    /// Loads from it or stores to it.
    Accesses(Target),
}

impl Instruction {
    pub fn new(address: Address, length: u8, flow: Flow) -> Self {
        Self {
            address,
            length,
            flow,
            reference: Reference::None,
            movable: false,
            may_trap: false,
            takes_segment: false,
            is_system_call: false,
            reads_callee_flags: false,
            shape: 0,
        }
    }

    pub fn end(&self) -> Address {
        self.address + u64::from(self.length)
    }

    pub fn range(&self) -> Range<Address> {
        self.address..self.end()
    }

    /// Whether the instruction after it can be the next to run, at once or after a call returns.
    pub fn falls_through(&self) -> bool {
        matches!(self.flow, Flow::Next | Flow::Marker | Flow::Filler | Flow::Call(_) | Flow::Branch(_))
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }

    pub fn is_filler(&self) -> bool {
        matches!(self.flow, Flow::Filler | Flow::TrapFiller)
    }

    /// Where a direct jump, branch or call goes.
    pub fn target(&self) -> Option<Address> {
        match self.flow {
            Flow::Jump(target) | Flow::Branch(target) | Flow::Call(Some(target)) => Some(target),
            _ => None,
        }
    }
}

impl<T> Flow<T> {
    #[inline(always)]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Flow<U> {
        match self {
            Self::Next => Flow::Next,
            Self::Marker => Flow::Marker,
            Self::Filler => Flow::Filler,
            Self::TrapFiller => Flow::TrapFiller,
            Self::Call(target) => Flow::Call(target.map(change)),
            Self::Jump(target) => Flow::Jump(change(target)),
            Self::Branch(target) => Flow::Branch(change(target)),
            Self::IndirectJump => Flow::IndirectJump,
            Self::Return => Flow::Return,
            Self::Stop => Flow::Stop,
            Self::Data => Flow::Data,
            Self::Invalid => Flow::Invalid,
        }
    }
}

impl<T> Reference<T> {
    #[inline(always)]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Reference<U> {
        match self {
            Self::None => Reference::None,
            Self::Takes(target) => Reference::Takes(change(target)),
            Self::MayTake(target) => Reference::MayTake(change(target)),
            Self::Accesses(target) => Reference::Accesses(change(target)),
        }
    }
}

impl Reference {
    pub fn address(self) -> Option<Address> {
        match self {
            Self::None => None,
            Self::Takes(address) | Self::MayTake(address) | Self::Accesses(address) => Some(address),
        }
    }
}

/// Folds a value into a hash. Symbol maps store the results, so this must never change.
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
