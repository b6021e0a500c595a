//! Finds the functions whose callers read the status flags after the call. The ABI keeps no flags across a call, but
//! hand-written code may rely on a callee that it knows. A probe in such a callee must keep them.

use foldhash::HashSet;
use index_vec::IndexVec;

use super::lookup::Lookup;
use crate::model::function::{FunctionId, Shape};
use crate::rewrite::native::instruction::{Instruction, Reference};

/// The calls in one function after which it reads the flags.
#[derive(Default)]
pub(super) struct FlagReads {
    last_call: Option<Instruction>,
    callees: Vec<FunctionId>,
    /// One of the calls goes through a pointer, so it may reach any function.
    any_callee: bool,
}

impl FlagReads {
    pub fn start_part(&mut self) {
        self.last_call = None;
    }

    #[inline]
    pub fn visit(&mut self, lookup: &Lookup, instruction: &Instruction) {
        if instruction.reads_callee_flags
            && let Some(call) = self.last_call
        {
            match (call.target(), call.reference) {
                (Some(target), _) => self.callees.extend(lookup.around(target).map(|body| body.id)),
                // A call to another module may go through the loader, so no caller can rely on its flags.
                (None, Reference::Accesses(slot)) if lookup.code.is_in_got(slot) => {
                    self.callees.extend(lookup.in_got_slot(slot));
                }
                (None, _) => self.any_callee = true,
            }
        }
        if instruction.is_call() {
            self.last_call = Some(*instruction);
        }
    }
}

/// The callees of those calls, and all that they call in turn.
pub(super) fn read_after_return(reads: Vec<FlagReads>, shapes: &IndexVec<FunctionId, Shape>) -> HashSet<FunctionId> {
    if reads.iter().any(|reads| reads.any_callee) {
        return shapes.indices().collect();
    }
    let mut pending: Vec<FunctionId> = reads.into_iter().flat_map(|reads| reads.callees).collect();
    let mut all = HashSet::default();
    while let Some(id) = pending.pop() {
        if all.insert(id) {
            pending.extend(&shapes[id].callees);
        }
    }
    all
}
