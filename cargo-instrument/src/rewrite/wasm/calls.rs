//! Follows the direct calls between a module's functions.

use std::collections::HashSet;

use wasmparser::Operator;

use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

pub fn is_call(operator: &Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        Call { .. }
            | CallIndirect { .. }
            | CallRef { .. }
            | ReturnCall { .. }
            | ReturnCallIndirect { .. }
            | ReturnCallRef { .. }
    )
}

/// The function's direct calls, and whether each is expected to return.
pub fn direct(module: &Outline, function: WasmIndex) -> Vec<(WasmIndex, bool)> {
    let mut operators = module.operators(function).peekable();
    let mut calls = Vec::new();
    while let Some(operator) = operators.next() {
        if let Operator::Call { function_index } | Operator::ReturnCall { function_index } = operator {
            calls.push((WasmIndex(function_index), operators.peek() != Some(&Operator::Unreachable)));
        }
    }
    calls
}

/// What a function calls in ordinary work. Following its panics too would take in much of a standard library.
pub fn callees(module: &Outline, function: WasmIndex) -> impl Iterator<Item = WasmIndex> + use<> {
    direct(module, function).into_iter().filter(|(_, returns)| *returns).map(|(callee, _)| callee)
}

/// The `roots` and all of their [`callees`], without passing through a function that `follow` turns down.
pub fn reachable(
    module: &Outline,
    roots: impl IntoIterator<Item = WasmIndex>,
    follow: impl Fn(WasmIndex) -> bool,
) -> HashSet<WasmIndex> {
    let mut pending = Vec::from_iter(roots);
    let mut reached = HashSet::new();
    while let Some(function) = pending.pop() {
        if follow(function) && reached.insert(function) {
            pending.extend(callees(module, function));
        }
    }
    reached
}
