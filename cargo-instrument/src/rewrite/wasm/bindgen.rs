//! wasm-bindgen learns a module's interface by running some of its functions in a small interpreter, which panics on
//! a probe. In a module that it has yet to process, those functions must stay as they are.

use std::collections::HashSet;

use walrus::{ExportItem, FunctionId, ImportKind, Module};

use super::calls;
use crate::formats::wasm::Outline;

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
        .filter(|(_, body)| calls::direct(body).any(|(callee, _)| markers.contains(&callee)))
        .map(|(id, _)| id);

    let is_stepped_over =
        |id| matches!(module.funcs.get(id).name.as_deref(), Some("__wasm_call_ctors" | "__wasm_call_dtors"));
    calls::reachable(module, exported.chain(marked), |id| !is_stepped_over(id))
}
