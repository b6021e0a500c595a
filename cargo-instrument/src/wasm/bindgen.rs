//! wasm-bindgen learns a module's interface by running some of its functions in a small interpreter, which panics on
//! a probe. In a module that it has yet to process, those functions must stay as they are.

use std::collections::HashSet;

use walrus::ir::{Call, Instr, ReturnCall};
use walrus::{ExportItem, FunctionId, FunctionKind, ImportKind, LocalFunction, Module};

use super::code;
use super::outline::Outline;

pub const REASON: &str = "wasm-bindgen interprets it while it generates bindings";

const DESCRIBE: &str = "__wbindgen_describe";

pub fn is_pending(outline: &Outline) -> bool {
    outline.custom("__wasm_bindgen_unstable").is_some()
}

/// The functions that the interpreter can reach.
pub fn interpreted(module: &Module) -> HashSet<FunctionId> {
    let markers: HashSet<FunctionId> = (module.imports.iter())
        .filter_map(|import| match import.kind {
            ImportKind::Function(id) if import.name.starts_with(DESCRIBE) => Some(id),
            _ => None,
        })
        .collect();
    let exported = module.exports.iter().filter_map(|export| match export.item {
        ExportItem::Function(id) if export.name.starts_with(DESCRIBE) => Some(id),
        ExportItem::Function(id) if export.name == "__wbindgen_skip_interpret_calls" => Some(id),
        _ => None,
    });
    let marked = (module.funcs.iter_local())
        .filter(|(_, body)| calls(body).any(|(callee, _)| markers.contains(&callee)))
        .map(|(id, _)| id);

    let mut pending: Vec<FunctionId> = exported.chain(marked).collect();
    let mut reached = HashSet::new();
    while let Some(id) = pending.pop() {
        let function = module.funcs.get(id);
        let is_stepped_over = matches!(function.name.as_deref(), Some("__wasm_call_ctors" | "__wasm_call_dtors"));
        if let FunctionKind::Local(body) = &function.kind
            && !is_stepped_over
            && reached.insert(id)
        {
            // A description does not panic, and following those calls would take in much of the standard library.
            pending.extend(calls(body).filter(|(_, returns)| *returns).map(|(callee, _)| callee));
        }
    }
    reached
}

/// The direct calls, and whether each is expected to return.
fn calls(function: &LocalFunction) -> impl Iterator<Item = (FunctionId, bool)> {
    code::suffixes(function).filter_map(|suffix| match suffix[0].0 {
        Instr::Call(Call { func }) | Instr::ReturnCall(ReturnCall { func }) => {
            Some((func, !matches!(suffix.get(1), Some((Instr::Unreachable(_), _)))))
        }
        _ => None,
    })
}
