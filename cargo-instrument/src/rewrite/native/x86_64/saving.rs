//! Saves the registers that a callee may change. Compilers keep values in caller-saved registers across calls to
//! functions that they can see, so a probe may change none.

use anyhow::Result;
use iced_x86::code_asm::*;
use iced_x86::{Code, CpuidFeature, EncodingKind, InstructionInfoFactory, MemorySize, Mnemonic, OpAccess, Register};

use super::asm::{Asm, operand};
use super::decode::decoder;
use crate::model::function::Address;
use crate::rewrite::native::callees::Callee;

/// The caller-saved registers, but for `rax`, which every thunk needs for itself.
const SCRATCH: [AsmRegister64; 8] = [rcx, rdx, rsi, rdi, r8, r9, r10, r11];

/// What a callee may change, apart from `rax` and the flags.
#[derive(Clone, Copy, Default)]
pub struct Clobbers {
    /// A bit for each general register's number.
    general: u32,
    /// A bit for each `xmm` register that is changed in a way that keeps its upper bits.
    xmm: u32,
    /// Any vector, x87 or floating-point status register.
    pub all_vector_state: bool,
}

impl Clobbers {
    pub fn of(callee: &Callee) -> Self {
        let Some(code) = &callee.code else { return Self { general: u32::MAX, xmm: 0, all_vector_state: true } };
        let mut clobbers = Self::default();
        let mut factory = InstructionInfoFactory::new();
        for (&address, bytes) in code {
            let instruction = decoder(bytes, address).decode();
            clobbers.all_vector_state |= !is_plain(&instruction);
            for used in factory.info(&instruction).used_registers() {
                match used.register() {
                    _ if matches!(used.access(), OpAccess::Read | OpAccess::CondRead) => {}
                    register if register.is_gpr() => clobbers.general |= 1 << register.full_register().number(),
                    register if register.is_xmm() => clobbers.xmm |= 1 << register.number(),
                    _ => clobbers.all_vector_state = true,
                }
            }
        }
        if clobbers.all_vector_state {
            clobbers.xmm = 0;
            clobbers = clobbers.with(rdx);
        }
        clobbers
    }

    pub fn with(self, register: AsmRegister64) -> Self {
        Self { general: self.general | bit(register), ..self }
    }

    pub fn without(self, register: AsmRegister64) -> Self {
        Self { general: self.general & !bit(register), ..self }
    }
}

fn bit(register: AsmRegister64) -> u32 {
    1 << Register::from(register).number()
}

/// Whether an instruction changes no more than the general and `xmm` registers that it names.
fn is_plain(instruction: &iced_x86::Instruction) -> bool {
    use CpuidFeature::{FPU, FPU287, FPU387, FXSR, MMX, XSAVE};
    use Mnemonic::{Movapd, Movaps, Movhps, Movlhps, Movlps, Movsd, Movss, Movupd, Movups, Xorpd, Xorps};
    let is_float = matches!(instruction.memory_size().element_type(), MemorySize::Float32 | MemorySize::Float64);
    let only_moves = matches!(
        instruction.mnemonic(),
        Movapd | Movaps | Movhps | Movlhps | Movlps | Movsd | Movss | Movupd | Movups | Xorpd | Xorps
    );
    instruction.encoding() == EncodingKind::Legacy
        && (!is_float || only_moves)
        && !matches!(instruction.mnemonic(), Mnemonic::Ldmxcsr | Mnemonic::Cvtsi2sd | Mnemonic::Cvtsi2ss)
        && !instruction
            .cpuid_features()
            .iter()
            .any(|feature| matches!(feature, FPU | FPU287 | FPU387 | MMX | FXSR | XSAVE))
}

/// Registers that are stored below `rbp`.
pub struct Saved {
    clobbers: Clobbers,
    /// How many bytes below `rbp` the thunk uses for itself. The registers go below those.
    above: i32,
    /// The runtime's variable that holds the size of the `xsave` area. `None` if the callee is the runtime itself, which
    /// uses nothing newer than SSE.
    vector_state: Option<Address>,
}

impl Saved {
    /// Saves registers below the `above` bytes that a thunk has put under `rbp`, and aligns the stack for a call.
    /// It changes `rax`, `rdx` and the flags.
    pub fn push(asm: &mut Asm, clobbers: Clobbers, above: i32, vector_state: Option<Address>) -> Result<Self> {
        let saved = Self { clobbers, above, vector_state };
        let depth = above + 8 * saved.general().count() as i32 + 16 * saved.xmm().count() as i32;
        asm.emit(|a| a.lea(rsp, rbp - depth))?;
        for (register, offset) in saved.general() {
            asm.emit(|a| a.mov(rbp - offset, register))?;
        }
        for (register, offset) in saved.xmm() {
            asm.emit(|a| a.movups(rbp - offset, register))?;
        }
        if clobbers.all_vector_state {
            saved.push_vector_state(asm)?;
        } else {
            asm.emit(|a| a.and(rsp, -16))?;
        }
        Ok(saved)
    }

    /// The stack pointer must be as [`Self::push`] left it. For a callee outside the runtime, this changes
    /// `rax` and the flags.
    pub fn pop(&self, asm: &mut Asm) -> Result<()> {
        if self.clobbers.all_vector_state {
            self.either_format(
                asm,
                |asm, _| asm.emit(|a| a.xrstor64(ptr(rsp))),
                |asm| asm.emit(|a| a.fxrstor64(ptr(rsp))),
            )?;
        }
        for (register, offset) in self.xmm() {
            asm.emit(|a| a.movups(register, rbp - offset))?;
        }
        for (register, offset) in self.general() {
            asm.emit(|a| a.mov(register, rbp - offset))?;
        }
        Ok(())
    }

    fn general(&self) -> impl Iterator<Item = (AsmRegister64, i32)> + use<> {
        let general = self.clobbers.general;
        SCRATCH.into_iter().filter(move |&register| general & bit(register) != 0).zip((self.above + 8..).step_by(8))
    }

    fn xmm(&self) -> impl Iterator<Item = (AsmRegisterXmm, i32)> + use<> {
        let (xmm, first) = (self.clobbers.xmm, self.above + 8 * self.general().count() as i32 + 16);
        let numbers = (0..16).filter(move |number| xmm >> number & 1 != 0);
        numbers.filter_map(|number| get_xmm(Register::XMM0 + number as u32)).zip((first..).step_by(16))
    }

    fn push_vector_state(&self, asm: &mut Asm) -> Result<()> {
        const LEGACY_AREA: i32 = 512;
        const HEADER: i32 = 64;
        let extended = |asm: &mut Asm, size: Address| {
            asm.emit_at(size, |a| a.mov(edx, operand()))?;
            asm.emit(|a| a.sub(rsp, rdx))?;
            asm.emit(|a| a.and(rsp, -64))?;
            asm.emit(|a| a.xor(edx, edx))?;
            // `xrstor` faults unless the bytes of the header that `xsave` leaves alone are zero.
            for offset in (LEGACY_AREA..LEGACY_AREA + HEADER).step_by(8) {
                asm.emit(|a| a.mov(rsp + offset, rdx))?;
            }
            asm.emit(|a| a.xsave64(ptr(rsp)))
        };
        let baseline = |asm: &mut Asm| {
            asm.emit(|a| a.sub(rsp, LEGACY_AREA))?;
            asm.emit(|a| a.and(rsp, -16))?;
            asm.emit(|a| a.fxsave64(ptr(rsp)))
        };
        self.either_format(asm, extended, baseline)?;
        // A callee expects an empty x87 stack, and at an exit it may hold the result.
        asm.emit(|a| a.emms())
    }

    fn either_format(
        &self,
        asm: &mut Asm,
        extended: impl FnOnce(&mut Asm, Address) -> Result<()>,
        baseline: impl FnOnce(&mut Asm) -> Result<()>,
    ) -> Result<()> {
        /// x87, SSE, AVX and the three parts of AVX-512.
        const COMPONENTS: u32 = 0b1110_0111;
        let Some(size) = self.vector_state else { return baseline(asm) };
        asm.emit_at(size, |a| a.cmp(dword_ptr(operand()), 0))?;
        let without = asm.forward(Code::Je_rel32_64)?;
        asm.emit(|a| a.mov(eax, COMPONENTS))?;
        asm.emit(|a| a.xor(edx, edx))?;
        extended(asm, size)?;
        let done = asm.forward(Code::Jmp_rel32_64)?;
        asm.bind(without);
        baseline(asm)?;
        asm.bind(done);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::native::callees::Linkage;

    fn clobbers(emit: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Clobbers {
        let mut assembler = CodeAssembler::new(64).unwrap();
        emit(&mut assembler).unwrap();
        let code = [(Address(0), assembler.assemble(0).unwrap())].into();
        Clobbers::of(&Callee { linkage: Linkage::Direct(Address(0)), code: Some(code) })
    }

    #[test]
    fn only_registers_that_are_written_need_saving() {
        let found = clobbers(|a| a.add(r8d, esi));
        assert_eq!((found.general, found.xmm, found.all_vector_state), (bit(r8), 0, false));
        let found = clobbers(|a| a.movups(xmm3, ptr(rdi)));
        assert_eq!((found.general, found.xmm, found.all_vector_state), (0, 1 << 3, false));
    }

    #[test]
    fn arithmetic_on_floats_avx_and_x87_need_all_vector_state_saved() {
        assert!(clobbers(|a| a.addsd(xmm0, xmm1)).all_vector_state, "it sets the bits of MXCSR");
        assert!(clobbers(|a| a.vpxor(xmm0, xmm0, xmm0)).all_vector_state, "it clears the upper half of ymm0");
        assert!(clobbers(|a| a.fld1()).all_vector_state);
    }
}
