//! Go and Asyncify suspend by returning from every frame, and resume by calling those functions again. This tells a
//! fresh call from a resumed one.

use wasm_encoder::InstructionSink;
use wasmparser::{Operator, ValType};

use super::calls;
use super::signatures::Signatures;
use crate::formats::wasm::{GlobalIndex, Outline};
use crate::model::function::WasmIndex;

pub const ASYNCIFY_UNWINDING: i32 = 1;
const ASYNCIFY_REWINDING: i32 = 2;
const GO_STACK_POINTER: GlobalIndex = GlobalIndex(0);

/// How a module suspends.
#[derive(Clone, Copy, Debug)]
pub enum Suspension {
    Go,
    Asyncify { state: GlobalIndex },
}

/// How one function is suspended and resumed.
#[derive(Clone, Copy, Debug)]
pub enum Resumable<'a> {
    /// The argument is the point to resume at, or 0, and the result is 1 on suspension.
    Go {
        /// Code that takes the stack pointer, and tells whether the function is about to grow the stack. If so, the
        /// function then starts again from 0.
        outgrows_stack: Option<&'a [u8]>,
    },
    /// The state is 0 unless the stack is being unwound or rewound.
    Asyncify { state: GlobalIndex },
}

impl Suspension {
    pub fn detect(module: &Outline) -> Option<Self> {
        let from_go = module.custom("go:buildid").is_some()
            || module.exports.iter().any(|export| export.name == "getsp")
                && module.imported_functions.iter().any(|import| import.name == "runtime.wasmExit");
        if from_go {
            return (module.globals > 0).then_some(Self::Go);
        }
        // Optimised builds rename Asyncify's exports, so go by their code.
        let exported = std::collections::BTreeSet::from_iter(module.exported_functions().map(|(_, index)| index));
        let setters: indexmap::IndexSet<_> = exported.into_iter().filter_map(|it| state_setter(module, it)).collect();
        let &(_, state, _) = setters.iter().find(|&&(value, state, data)| {
            value == ASYNCIFY_REWINDING && setters.contains(&(ASYNCIFY_UNWINDING, state, data))
        })?;
        Some(Self::Asyncify { state: GlobalIndex(state) })
    }

    pub fn of<'a>(
        self,
        module: &Outline<'a>,
        signatures: &Signatures,
        function: WasmIndex,
        is_exported: bool,
    ) -> Option<Resumable<'a>> {
        match self {
            // Go's other signatures belong to its assembly helpers, and its exports to the host's calling convention.
            Self::Go => {
                let ty = signatures.of_function(function)?;
                let resumable = ty.params() == [ValType::I32] && ty.results() == [ValType::I32] && !is_exported;
                resumable.then(|| Resumable::Go { outgrows_stack: stack_check(module, function) })
            }
            // Only a call can suspend a function. Asyncify's own functions, which change the state, make none.
            // One that Asyncify left alone never reads the state, and runs from start to end whatever that is.
            Self::Asyncify { state } => {
                let read = Operator::GlobalGet { global_index: state.0 };
                let resumable = module.operators(function).any(|operator| operator == read)
                    && module.operators(function).any(|operator| calls::is_call(&operator));
                resumable.then_some(Resumable::Asyncify { state })
            }
        }
    }
}

impl Resumable<'_> {
    /// At the function's entry, pushes whether this is a fresh call.
    pub fn push_is_fresh(self, code: &mut Vec<u8>) {
        match self {
            Self::Go { outgrows_stack } => {
                InstructionSink::new(code).local_get(0).i32_eqz();
                let Some(check) = outgrows_stack else { return };
                InstructionSink::new(code).global_get(GO_STACK_POINTER.0);
                code.extend(check);
                InstructionSink::new(code).i32_eqz().i32_and();
            }
            Self::Asyncify { state } => {
                InstructionSink::new(code).global_get(state.0).i32_const(ASYNCIFY_REWINDING).i32_ne();
            }
        }
    }
}

/// Finds the prologue that calls `runtime.morestack`, and gives its condition.
fn stack_check<'a>(module: &Outline<'a>, function: WasmIndex) -> Option<&'a [u8]> {
    use Operator::*;
    let reader = module.body(function)?.get_operators_reader().ok()?;
    let (code, offsets): (Vec<_>, Vec<_>) = reader.into_iter_with_offsets().map_while(Result::ok).unzip();
    (0..code.len()).find_map(|start| {
        // The local is a copy of the stack pointer, and the load is of the goroutine's stack guard.
        let [LocalGet { .. }, GlobalGet { .. }, I32WrapI64, I32Load { .. }, rest @ ..] = &code[start..] else {
            return None;
        };
        let is_arithmetic =
            |step: &&Operator| matches!(step, I32Const { .. } | I32Add | I32Sub | I32LeU | I32LtU | I32GeU | I32GtU);
        let [If { .. }, growth @ ..] = &rest[rest.iter().take_while(is_arithmetic).count()..] else { return None };
        let straight = growth.iter().take_while(|step| !matches!(step, If { .. } | Else | End)).count();
        // The low 16 bits of a return address are the point to resume at.
        let restarts = (growth[..straight].windows(2))
            .any(|pair| matches!(pair, [I64Const { value }, I64Store { .. }] if value.trailing_zeros() >= 16));
        restarts.then(|| &module.bytes[offsets[start + 1]..offsets[code.len() - growth.len() - 1]])
    })
}

/// Matches `asyncify_start_unwind` and `asyncify_start_rewind`: the state they set, its global, and the data's global.
/// Each ends by checking the data's bounds.
fn state_setter(module: &Outline, function: WasmIndex) -> Option<(i32, u32, u32)> {
    use Operator::*;
    /// They have fewer instructions than this.
    const SHORT: usize = 32;
    match Vec::from_iter(module.operators(function).take(SHORT))[..] {
        [
            I32Const { value },
            GlobalSet { global_index: state },
            LocalGet { .. },
            GlobalSet { global_index: data },
            ..,
            End,
            End,
        ] => Some((value, state, data)),
        _ => None,
    }
}
