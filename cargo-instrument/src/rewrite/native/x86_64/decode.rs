//! Decodes x86-64 into the neutral form.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

use super::flags;
use crate::model::function::Address;
use crate::rewrite::native::instruction::{Flow, Instruction, Reference, mix};

pub fn decoder(code: &[u8], at: Address) -> Decoder<'_> {
    Decoder::with_ip(64, code, at.0, DecoderOptions::NONE)
}

pub fn all(code: &[u8], at: Address, fixed: &Range<Address>, each: &mut dyn FnMut(&Instruction) -> bool) {
    let mut decoder = decoder(code, at);
    let mut raw = iced_x86::Instruction::default();
    let mut from_callee = 0;
    while decoder.can_decode() {
        let start = decoder.position();
        decoder.decode_out(&mut raw);
        let address = at + start as u64;
        // Two zero bytes are an `add` that no compiler emits, and the surest sign of data.
        let mut instruction = if raw.is_invalid() || code[start..].starts_with(&[0, 0]) {
            decoder.set_position(start + 1).expect("one byte was there to decode");
            decoder.set_ip((address + 1).0);
            Instruction::new(address, 1, Flow::Invalid)
        } else {
            convert(&raw, fixed)
        };
        if from_callee != 0 {
            instruction.reads_callee_flags = raw.rflags_read() & from_callee != 0;
            from_callee &= if instruction.falls_through() { !raw.rflags_modified() } else { 0 };
        }
        if instruction.is_call() {
            from_callee = flags::STATUS;
        }
        if !each(&instruction) {
            return;
        }
    }
}

fn convert(raw: &iced_x86::Instruction, fixed: &Range<Address>) -> Instruction {
    let flow = flow(raw);
    let mut instruction = Instruction::new(Address(raw.ip()), raw.len() as u8, flow);
    let mut shape = raw.mnemonic() as u64;
    for operand in 0..raw.op_count() {
        let number = match raw.op_kind(operand) {
            OpKind::Register => {
                shape = mix(shape, raw.op_register(operand) as u64);
                continue;
            }
            OpKind::Memory => {
                let accesses = !matches!(raw.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
                instruction.may_trap = accesses;
                shape = mix(shape, (raw.memory_base() as u64) << 8 | raw.memory_index() as u64);
                if raw.is_ip_rel_memory_operand() {
                    let address = Address(raw.ip_rel_memory_address());
                    instruction.reference =
                        if accesses { Reference::Accesses(address) } else { Reference::Takes(address) };
                    continue;
                }
                // The offsets of thread-local variables change with the link, as addresses do.
                if raw.segment_prefix() == Register::FS {
                    continue;
                }
                raw.memory_displacement64()
            }
            _ => raw.try_immediate(operand).unwrap_or(0),
        };
        if !fixed.contains(&Address(number)) {
            shape = mix(shape, number);
        } else if instruction.reference == Reference::None || raw.op_kind(operand) != OpKind::Memory {
            instruction.reference = Reference::MayTake(Address(number));
        }
    }
    instruction.shape = shape;
    instruction.may_trap |= matches!(raw.mnemonic(), Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Syscall);
    instruction.is_system_call = raw.mnemonic() == Mnemonic::Syscall;
    instruction.takes_segment = raw.segment_prefix() == Register::GS
        || matches!(raw.mnemonic(), Mnemonic::Wrgsbase | Mnemonic::Rdgsbase | Mnemonic::Wrfsbase);
    instruction.movable = match flow {
        // `jrcxz`, `loop` and `xbegin` have no form that reaches the new code.
        Flow::Branch(_) => raw.is_jcc_short_or_near(),
        // Moving a call stores its return address before its operand is read.
        Flow::Call(_) => raw.memory_base() != Register::RSP || raw.memory_displacement64() as i64 >= 0,
        // Signal handlers and debuggers know these by their addresses.
        Flow::Stop | Flow::TrapFiller | Flow::Marker | Flow::Invalid => false,
        _ => raw.mnemonic() != Mnemonic::Int && raw.memory_base() != Register::EIP,
    };
    instruction
}

fn flow(raw: &iced_x86::Instruction) -> Flow {
    let target = Address(raw.near_branch_target());
    match raw.flow_control() {
        _ if raw.code() == Code::Hlt => Flow::Stop,
        _ if raw.is_privileged() => Flow::Invalid,
        FlowControl::Next => match raw.mnemonic() {
            Mnemonic::Nop => Flow::Filler,
            Mnemonic::Endbr64 => Flow::Marker,
            _ => Flow::Next,
        },
        FlowControl::UnconditionalBranch if raw.is_jmp_short_or_near() => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::XbeginXabortXend if raw.mnemonic() == Mnemonic::Xbegin => Flow::Branch(target),
        FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::IndirectBranch if raw.code() == Code::Jmp_rm64 => Flow::IndirectJump,
        FlowControl::Return if matches!(raw.code(), Code::Retnq | Code::Retnq_imm16) => Flow::Return,
        FlowControl::Call if raw.is_call_near() => Flow::Call(Some(target)),
        FlowControl::Call if raw.code() == Code::Syscall => Flow::Next,
        FlowControl::IndirectCall if raw.code() == Code::Call_rm64 => Flow::Call(None),
        FlowControl::Interrupt if raw.code() == Code::Int3 => Flow::TrapFiller,
        FlowControl::Interrupt if raw.code() == Code::Int_imm8 => Flow::Next,
        FlowControl::Exception => Flow::Stop,
        _ => Flow::Invalid,
    }
}
