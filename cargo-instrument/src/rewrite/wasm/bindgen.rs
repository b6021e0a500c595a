//! wasm-bindgen learns a module's interface by running some of its functions in a small interpreter, which panics on
//! a probe. In a module that it has yet to process, those functions must stay as they are.

use std::collections::HashSet;

use rayon::prelude::*;

use super::calls;
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

pub const REASON: &str = "wasm-bindgen interprets it while it generates bindings";

const DESCRIBE: &str = "__wbindgen_describe";

pub fn is_pending(outline: &Outline) -> bool {
    outline.custom("__wasm_bindgen_unstable").is_some()
}

/// The functions that the interpreter can reach.
pub fn interpreted(module: &Outline) -> HashSet<WasmIndex> {
    let is_marker = |callee: WasmIndex| {
        module.imported_functions.get(callee.0 as usize).is_some_and(|import| import.name.starts_with(DESCRIBE))
    };
    let mut roots: Vec<WasmIndex> = (Vec::from_iter(module.indexed_bodies().map(|(index, _)| index)).into_par_iter())
        .filter(|&function| calls::direct(module, function).into_iter().any(|(callee, _)| is_marker(callee)))
        .collect();
    let is_root = |name: &str| name.starts_with(DESCRIBE) || name == "__wbindgen_skip_interpret_calls";
    roots.extend(module.exported_functions().filter(|(name, _)| is_root(name)).map(|(_, index)| index));

    let names = module.function_names();
    let is_stepped_over = |index| matches!(names.get(&index), Some(&("__wasm_call_ctors" | "__wasm_call_dtors")));
    calls::reachable(module, roots, |index| !is_stepped_over(index))
}
