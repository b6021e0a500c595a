//! Follows the direct calls between a module's functions.

use std::collections::HashSet;

use walrus::ir::{Call, Instr, ReturnCall};
use walrus::{FunctionId, FunctionKind, LocalFunction, Module};

use super::code;

/// The function's direct calls, and whether each is expected to return.
pub fn direct(function: &LocalFunction) -> impl Iterator<Item = (FunctionId, bool)> {
    code::suffixes(function).filter_map(|suffix| match suffix[0].0 {
        Instr::Call(Call { func }) | Instr::ReturnCall(ReturnCall { func }) => {
            Some((func, !matches!(suffix.get(1), Some((Instr::Unreachable(_), _)))))
        }
        _ => None,
    })
}

/// What a function calls in ordinary work. Following its panics too would take in much of a standard library.
pub fn callees(module: &Module, function: FunctionId) -> Vec<FunctionId> {
    let FunctionKind::Local(body) = &module.funcs.get(function).kind else { return Vec::new() };
    direct(body).filter(|(_, returns)| *returns).map(|(callee, _)| callee).collect()
}

/// The `roots` and all of their [`callees`], without passing through a function that `follow` turns down.
pub fn reachable(
    module: &Module,
    roots: impl IntoIterator<Item = FunctionId>,
    follow: impl Fn(FunctionId) -> bool,
) -> HashSet<FunctionId> {
    let mut pending = Vec::from_iter(roots);
    let mut reached = HashSet::new();
    while let Some(function) = pending.pop() {
        if follow(function) && reached.insert(function) {
            pending.extend(callees(module, function));
        }
    }
    reached
}
