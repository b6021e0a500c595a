//! Copies code with new indices for its functions and globals, and without the padding that linkers leave in numbers.

use wasm_encoder::{Encode, InstructionSink};
use wasmparser::{BinaryReader, ConstExpr, FunctionBody, Operator, OperatorsReader, Result};

use crate::formats::wasm::TypeIndex;
use crate::model::function::WasmIndex;

/// How the code of one file reaches a function.
#[derive(Clone, Copy)]
pub enum Callee {
    Direct(WasmIndex),
    /// It is in another rest file.
    InTable {
        table: u32,
        slot: u32,
        ty: TypeIndex,
    },
}

/// What the original's indices mean in one of the output's files.
pub trait Numbering: Sync {
    fn callee(&self, function: WasmIndex) -> Callee;
    /// The function that `ref.func` must name.
    fn reference(&self, function: WasmIndex) -> WasmIndex;
    fn global(&self, global: u32) -> u32;
}

/// An opcode and one number of five bytes, which is what a linker pads to.
const PADDED: usize = 6;

/// `moved` is told where each instruction was and now is, counted from the start of the body.
pub fn body(
    module: &[u8],
    body: &FunctionBody,
    numbering: &impl Numbering,
    mut moved: impl FnMut(usize, usize),
) -> Result<Vec<u8>> {
    let (operators, start) = (body.get_operators_reader()?, body.range().start);
    let mut out = Vec::with_capacity(body.range().len());
    out.extend(&module[start..operators.original_position()]);
    copy(module, operators, numbering, &mut out, |old, new| moved(old - start, new))?;
    Ok(out)
}

/// Appends the bytes from `start` to the end of `expression`.
pub fn ending_in_expression(
    module: &[u8],
    start: usize,
    expression: &ConstExpr,
    numbering: &impl Numbering,
    out: &mut Vec<u8>,
) -> Result<()> {
    let operators = expression.get_operators_reader();
    out.extend(&module[start..operators.original_position()]);
    copy(module, operators, numbering, out, |_, _| {})
}

fn copy(
    module: &[u8],
    mut operators: OperatorsReader,
    numbering: &impl Numbering,
    out: &mut Vec<u8>,
    mut moved: impl FnMut(usize, usize),
) -> Result<()> {
    while !operators.eof() {
        let (operator, start) = operators.read_with_offset()?;
        let bytes = &module[start..operators.original_position()];
        moved(start, out.len());
        let mut sink = InstructionSink::new(out);
        use Operator::*;
        match operator {
            Call { function_index } => match numbering.callee(WasmIndex(function_index)) {
                Callee::Direct(callee) => sink.call(callee.0),
                Callee::InTable { table, slot, ty } => sink.i32_const(slot.cast_signed()).call_indirect(table, ty.0),
            },
            ReturnCall { function_index } => match numbering.callee(WasmIndex(function_index)) {
                Callee::Direct(callee) => sink.return_call(callee.0),
                Callee::InTable { table, slot, ty } => {
                    sink.i32_const(slot.cast_signed()).return_call_indirect(table, ty.0)
                }
            },
            RefFunc { function_index } => sink.ref_func(numbering.reference(WasmIndex(function_index)).0),
            GlobalGet { global_index } => sink.global_get(numbering.global(global_index)),
            GlobalSet { global_index } => sink.global_set(numbering.global(global_index)),
            I32Const { value } if bytes.len() >= PADDED => sink.i32_const(value),
            I64Const { value } if bytes.len() >= PADDED => sink.i64_const(value),
            _ if bytes.len() >= PADDED && has_only_unsigned_numbers(bytes[0], &operator) => {
                out.push(bytes[0]);
                let mut numbers = BinaryReader::new(&bytes[1..], start + 1);
                while !numbers.eof() {
                    numbers.read_var_u64()?.encode(out);
                }
                continue;
            }
            _ => {
                out.extend_from_slice(bytes);
                continue;
            }
        };
    }
    Ok(())
}

/// Whether all that follows the instruction's first byte is unsigned LEB128. A lane's number, being below 128, is too.
fn has_only_unsigned_numbers(opcode: u8, operator: &Operator) -> bool {
    const TABLES_AND_MEMORIES: std::ops::RangeInclusive<u8> = 0x25..=0x40;
    const BULK_SIMD_AND_ATOMIC_PREFIXES: std::ops::RangeInclusive<u8> = 0xfc..=0xfe;
    use Operator::*;
    match operator {
        V128Const { .. } => false,
        CallIndirect { .. } | ReturnCallIndirect { .. } | Throw { .. } | Catch { .. } => true,
        _ => TABLES_AND_MEMORIES.contains(&opcode) || BULK_SIMD_AND_ATOMIC_PREFIXES.contains(&opcode),
    }
}
