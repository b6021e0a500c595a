//! Finds the functions from which a Rust hook that prints must not be called. The standard library aborts if printing
//! starts in the middle of other printing, or of a thread's start.

use foldhash::HashSet;

use super::job::Probes;
use super::program::Program;
use crate::model::function::FunctionId;
use crate::model::names::{self, path};
use crate::model::plan::Plan;

pub const REASON: &str = "a hook prints through Rust's standard library, which cannot be re-entered from here: \
                          exclude it, or print with `write(2)`";

/// `std`'s own functions, and the rest of the standard library and the C library as far as those call it.
pub fn unsafe_callers(program: &Program, plan: &Plan, probes: &Probes) -> HashSet<FunctionId> {
    let entry = |id: FunctionId| &plan.entries[id.0 as usize];
    let root = |symbol: &str, name: &str| path::root(symbol, name, &path::plain_forms(name)).map(str::to_owned);
    let root_of = |id| root(&entry(id).function.symbol, &entry(id).name);
    let is_standard = |id| root_of(id).is_some_and(|root| path::is_standard_crate(&root));

    // The search stops at the standard library, nearly all of which can reach printing by way of a panic's message.
    let hooks = program.bodies.iter().filter(|body| probes.calls().any(|call| call.callee.is(body)));
    let called = reach(program, hooks.map(|hook| hook.id), |id| !is_standard(id));
    let mut callees = called.iter().flat_map(|id| &program.survey.shapes[*id].callees);
    if !callees.any(|&id| entry(id).name.trim_start_matches(['<', '&']).starts_with("std::io::stdio::")) {
        return HashSet::default();
    }
    let is_in_std = |id: &FunctionId| {
        let function = &entry(*id).function;
        // A thread starts in a `FnOnce` vtable shim of `core`, which no direct call leads to.
        [&function.symbol].into_iter().chain(&function.aliases).any(|symbol| {
            let name = names::demangle(symbol);
            root(symbol, &name).is_some_and(|root| root == "std" || (root == "core" && name.contains("vtable")))
        })
    };
    let std = program.bodies.iter().map(|body| body.id).filter(is_in_std);
    reach(program, std, |id| root_of(id).is_none_or(|root| path::is_standard_crate(&root)))
}

/// The `first` functions and all that they call, directly or not, going only through functions for which `fits` holds.
fn reach(
    program: &Program,
    first: impl Iterator<Item = FunctionId>,
    fits: impl Fn(FunctionId) -> bool,
) -> HashSet<FunctionId> {
    let mut pending: Vec<FunctionId> = first.collect();
    let mut reached: HashSet<FunctionId> = pending.iter().copied().collect();
    let mut seen = reached.clone();
    while let Some(id) = pending.pop() {
        for &callee in &program.survey.shapes[id].callees {
            if seen.insert(callee) && fits(callee) {
                reached.insert(callee);
                pending.push(callee);
            }
        }
    }
    reached
}
