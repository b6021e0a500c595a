//! Emits x86-64 instructions into the added code, each at its final address.

use std::ops::Range;

use anyhow::{Context, Result};
use iced_x86::code_asm::{AsmMemoryOperand, CodeAssembler, ptr};
use iced_x86::{Code, Encoder, IcedError, Instruction, Register};

use crate::model::function::Address;
use crate::rewrite::native::text::Text;

/// The length of `jmp rel32`.
pub const JUMP: u64 = 5;
/// The length of `jmp rel8`.
pub const SHORT_JUMP: u64 = 2;

/// Where a five-byte jump may start, if a short jump at `from` is to reach it.
pub fn short_reach(from: Address) -> Range<Address> {
    let next = from + SHORT_JUMP;
    Address(next.0.saturating_sub(128))..next + 128
}

pub struct Asm<'t> {
    pub text: &'t mut Text,
    builder: CodeAssembler,
    encoder: Encoder,
    patch: Vec<u8>,
    /// Where each of the recurring sequences was first emitted.
    recurring: Vec<(&'static str, Range<usize>)>,
}

/// A 32-bit branch whose target is not emitted yet, known by its end.
#[must_use]
pub struct Forward(Address);

/// Stands for the memory operand in [`Asm::emit_at`].
pub fn operand() -> AsmMemoryOperand {
    ptr(0)
}

impl<'t> Asm<'t> {
    pub fn new(text: &'t mut Text) -> Self {
        Self {
            text,
            builder: CodeAssembler::new(64).expect("64 is a valid bitness"),
            encoder: Encoder::new(64),
            patch: Vec::new(),
            recurring: Vec::new(),
        }
    }

    pub fn here(&self) -> Address {
        self.text.here()
    }

    fn build(&mut self, one: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Result<Instruction> {
        self.builder.reset();
        one(&mut self.builder)?;
        Ok(self.builder.instructions()[0])
    }

    /// Emits one instruction.
    pub fn emit(&mut self, one: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Result<()> {
        let instruction = self.build(one)?;
        self.put(&instruction)
    }

    /// Emits instructions that are the same wherever they are. Encoding is slow, so after the first time it copies them.
    pub fn recurring(&mut self, name: &'static str, emit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some((_, first)) = self.recurring.iter().find(|(known, _)| *known == name) {
            self.text.bytes.extend_from_within(first.clone());
            return Ok(());
        }
        let start = self.text.bytes.len();
        emit(self)?;
        self.recurring.push((name, start..self.text.bytes.len()));
        Ok(())
    }

    /// Emits one instruction whose memory operand, written as [`operand`], is at `address`.
    pub fn emit_at(
        &mut self,
        address: Address,
        one: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>,
    ) -> Result<()> {
        let mut instruction = self.build(one)?;
        instruction.set_memory_base(Register::RIP);
        instruction.set_memory_displ_size(8);
        instruction.set_memory_displacement64(address.0);
        self.put(&instruction)
    }

    pub fn put(&mut self, instruction: &Instruction) -> Result<()> {
        let at = self.here();
        append(&mut self.encoder, &mut self.text.bytes, instruction, at)
    }

    /// One instruction's bytes, for a patch at `at`.
    pub fn encode(&mut self, instruction: &Instruction, at: Address) -> Result<&[u8]> {
        self.patch.clear();
        append(&mut self.encoder, &mut self.patch, instruction, at)?;
        Ok(&self.patch)
    }

    pub fn branch(&mut self, code: Code, target: Address) -> Result<()> {
        self.put(&Instruction::with_branch(code, target.0)?)
    }

    pub fn jump(&mut self, target: Address) -> Result<()> {
        self.branch(Code::Jmp_rel32_64, target)
    }

    pub fn call(&mut self, target: Address) -> Result<()> {
        self.branch(Code::Call_rel32_64, target)
    }

    pub fn forward(&mut self, code: Code) -> Result<Forward> {
        self.branch(code, self.here())?;
        Ok(Forward(self.here()))
    }

    /// Emits a few instructions behind the one branch that needs no flags.
    pub fn unless_rcx_is_zero(&mut self, emit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.branch(Code::Jrcxz_rel8_64, self.here())?;
        let start = self.here();
        emit(self)?;
        self.text.at_mut(start.offset(-1))[0] = i8::try_from(self.here() - start)? as u8;
        Ok(())
    }

    pub fn bind(&mut self, branch: Forward) {
        self.bind_to(branch, self.here());
    }

    pub fn bind_to(&mut self, Forward(end): Forward, target: Address) {
        self.text.at_mut(end.offset(-4))[..4].copy_from_slice(&displacement(end, target));
    }
}

fn append(encoder: &mut Encoder, bytes: &mut Vec<u8>, instruction: &Instruction, at: Address) -> Result<()> {
    encoder.set_buffer(std::mem::take(bytes));
    let result = encoder.encode(instruction, at.0);
    *bytes = encoder.take_buffer();
    result.map(drop).context("cannot encode an instruction")
}

/// The last four bytes of an instruction that ends at `end` and refers to `target`.
pub fn displacement(end: Address, target: Address) -> [u8; 4] {
    ((target - end) as u32).to_le_bytes()
}
