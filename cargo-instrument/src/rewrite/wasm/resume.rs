//! Go and Asyncify suspend by returning from every frame, and resume by calling those functions again. This tells a
//! fresh call from a resumed one, and a real return from a suspension.

use walrus::ir::{BinaryOp, Const, GlobalGet, GlobalSet, Instr, InstrLocId, LocalId, UnaryOp, Value};
use walrus::{ExportItem, Function, FunctionKind, GlobalId, InstrSeqBuilder, LocalFunction, Module, ValType};

use super::code;
use crate::formats::wasm::Outline;

const ASYNCIFY_UNWINDING: i32 = 1;
const ASYNCIFY_REWINDING: i32 = 2;

/// How a module suspends.
#[derive(Clone, Copy, Debug)]
pub enum Suspension {
    Go { stack_pointer: GlobalId, scratch: LocalId },
    Asyncify { state: GlobalId },
}

/// How one function is suspended and resumed.
#[derive(Clone, Debug)]
pub enum Resumable {
    /// The argument is the point to resume at, or 0, and the result is 1 on suspension.
    Go {
        resume_point: LocalId,
        /// Tells whether the function is about to grow the stack, after which it starts again from 0.
        outgrows_stack: Vec<Instr>,
        scratch: LocalId,
    },
    Asyncify {
        state: GlobalId,
    },
}

impl Suspension {
    pub fn detect(outline: &Outline, module: &mut Module) -> Option<Self> {
        let from_go = outline.custom("go:buildid").is_some()
            || outline.exports.iter().any(|export| export.name == "getsp")
                && outline.imported_functions.iter().any(|import| import.name == "runtime.wasmExit");
        if from_go {
            let stack_pointer = module.globals.iter().next()?.id();
            return Some(Self::Go { stack_pointer, scratch: module.locals.add(ValType::I32) });
        }
        // Optimised builds rename Asyncify's exports, so go by their code.
        let setters: Vec<_> = exported_code(module).filter_map(state_setter).collect();
        let (_, state, _) = setters.iter().find(|&&(value, state, data)| {
            value == ASYNCIFY_REWINDING && setters.contains(&(ASYNCIFY_UNWINDING, state, data))
        })?;
        Some(Self::Asyncify { state: *state })
    }

    pub fn of(self, module: &Module, function: &Function) -> Option<Resumable> {
        let body = function.kind.unwrap_local();
        match self {
            // Go's other signatures belong to its assembly helpers, and its exports to the host's calling convention.
            Self::Go { stack_pointer, scratch } => {
                let resumable = module.types.params_results(body.ty()) == (&[ValType::I32], &[ValType::I32])
                    && module.exports.get_exported_func(function.id()).is_none();
                resumable.then(|| {
                    let check = code::suffixes(body).find_map(|code| stack_check(body, code, stack_pointer));
                    Resumable::Go { resume_point: body.args[0], outgrows_stack: check.unwrap_or_default(), scratch }
                })
            }
            // Only a call can suspend a function. Asyncify's own functions, which change the state, make none.
            // One that Asyncify left alone never reads the state, and runs from start to end whatever that is.
            Self::Asyncify { state } => {
                let reads_state = |step: &Instr| matches!(step, Instr::GlobalGet(read) if read.global == state);
                let resumable =
                    code::instructions(body).any(code::is_call) && code::instructions(body).any(reads_state);
                resumable.then_some(Resumable::Asyncify { state })
            }
        }
    }
}

impl Resumable {
    /// At the function's entry, pushes whether this is a fresh call.
    pub fn push_is_fresh(&self, code: &mut InstrSeqBuilder) {
        match self {
            Self::Go { resume_point, outgrows_stack, .. } if outgrows_stack.is_empty() => {
                code.local_get(*resume_point).unop(UnaryOp::I32Eqz)
            }
            Self::Go { resume_point, outgrows_stack, .. } => {
                let has_room = |code: &mut InstrSeqBuilder| {
                    outgrows_stack.iter().fold(code, |code, step| code.instr(step.clone())).unop(UnaryOp::I32Eqz);
                };
                code.local_get(*resume_point).if_else(ValType::I32, |code| _ = code.i32_const(0), has_room)
            }
            Self::Asyncify { state } => code.global_get(*state).i32_const(ASYNCIFY_REWINDING).binop(BinaryOp::I32Ne),
        };
    }

    /// With the function's results on the stack, pushes whether the call is over.
    pub fn push_is_finished(&self, code: &mut InstrSeqBuilder) {
        match *self {
            Self::Go { scratch, .. } => code.local_tee(scratch).local_get(scratch).unop(UnaryOp::I32Eqz),
            Self::Asyncify { state } => code.global_get(state).i32_const(ASYNCIFY_UNWINDING).binop(BinaryOp::I32Ne),
        };
    }
}

/// Matches the prologue that calls `runtime.morestack`, and gives its condition in a form that can run before it.
fn stack_check(function: &LocalFunction, code: &[(Instr, InstrLocId)], stack_pointer: GlobalId) -> Option<Vec<Instr>> {
    // The local is a copy of the stack pointer, and the load is of the goroutine's stack guard.
    let [(Instr::LocalGet(_), _), (Instr::GlobalGet(_), _), (Instr::Unop(_), _), (Instr::Load(_), _), rest @ ..] = code
    else {
        return None;
    };
    let arithmetic = rest.iter().take_while(|(step, _)| matches!(step, Instr::Const(_) | Instr::Binop(_))).count();
    let (Instr::IfElse(growth), _) = rest.get(arithmetic)? else { return None };
    // The low 16 bits of a return address are the point to resume at.
    let restarts = function.block(growth.consequent).windows(2).any(|pair| {
        matches!(pair, [(Instr::Const(Const { value: Value::I64(address) }), _), (Instr::Store(_), _)] if address.trailing_zeros() >= 16)
    });
    let condition = code[1..code.len() - rest.len() + arithmetic].iter().map(|(step, _)| step.clone());
    restarts.then(|| std::iter::once(GlobalGet { global: stack_pointer }.into()).chain(condition).collect())
}

fn exported_code(module: &Module) -> impl Iterator<Item = &LocalFunction> {
    module.exports.iter().filter_map(|export| {
        let ExportItem::Function(id) = export.item else { return None };
        let FunctionKind::Local(body) = &module.funcs.get(id).kind else { return None };
        Some(body)
    })
}

/// Matches `asyncify_start_unwind` and `asyncify_start_rewind`: the state they set, its global, and the data's global.
/// Each ends by checking the data's bounds.
fn state_setter(function: &LocalFunction) -> Option<(i32, GlobalId, GlobalId)> {
    match function.block(function.entry_block()).instrs.as_slice() {
        [
            (Instr::Const(Const { value: Value::I32(value) }), _),
            (Instr::GlobalSet(GlobalSet { global: state }), _),
            (Instr::LocalGet(_), _),
            (Instr::GlobalSet(GlobalSet { global: data }), _),
            ..,
            (Instr::IfElse(_), _),
        ] => Some((*value, *state, *data)),
        _ => None,
    }
}
