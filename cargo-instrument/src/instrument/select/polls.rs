//! Tells the functions that poll a future from the closures whose symbols look the same.

use foldhash::HashSet;

use crate::formats::dwarf::FunctionOrigin;
use crate::model::function::{Function, FunctionId, Shape};
use crate::model::names::polls::{Nested, Poll, RESUMED_PANIC};
use crate::model::plan::Plan;

/// Whether the artifact has code of an `async fn` or an `async` block.
pub fn has_async<'a>(functions: impl IntoIterator<Item = &'a Function>) -> bool {
    functions.into_iter().any(is_resumed_panic)
}

fn is_resumed_panic(function: &Function) -> bool {
    function.symbol.contains(RESUMED_PANIC)
}

/// For each function and its name, what it polls.
///
/// DWARF says so. Without it, a poll function is a closure that can panic as a finished future does. That is also true
/// of a closure into which a poll was inlined, and an `async` block may pass for the function around it.
pub fn find(functions: &[(&Function, &str)], shapes: &[Shape], origins: &[FunctionOrigin]) -> Vec<Option<Poll>> {
    let panics: Vec<FunctionId> =
        functions.iter().filter(|(function, _)| is_resumed_panic(function)).map(|(function, _)| function.id).collect();
    // What makes a future only stores its arguments. A function that calls others has an `async` block in it.
    let calling = functions.iter().zip(shapes).filter(|(_, shape)| !panics.is_empty() && !shape.callees.is_empty());
    let calling: HashSet<&str> = calling.map(|(&(_, name), _)| name).collect();
    let poll = |(position, &(_, name)): (usize, &(_, &str))| {
        let nested = Nested::of(name).filter(Nested::is_closure)?;
        if let Some(origin) = origins.get(position).filter(|origin| origin.file.is_some()) {
            return origin.poll;
        }
        shapes.get(position)?.callees.iter().find(|callee| panics.contains(callee))?;
        Some(if nested.may_be_async_fn() && !calling.contains(nested.parent) { Poll::Fn } else { Poll::Block })
    };
    functions.iter().enumerate().map(poll).collect()
}

/// The same for the functions of a plan.
pub fn in_plan(plan: &Plan, shapes: &[Shape], origins: &[FunctionOrigin]) -> Vec<Option<Poll>> {
    find(&Vec::from_iter(plan.entries.iter().map(|entry| (&entry.function, entry.name.as_str()))), shapes, origins)
}
