//! Settles which functions stay in the first download, which leave it, and which of those need a stub there.

use std::collections::HashSet;

use super::original::Original;
use crate::model::function::WasmIndex;
use crate::model::shrink::{Reason, Unused};

/// Functions are given by their indices in the original.
pub struct Division {
    /// For each function that has code.
    pub reasons: Vec<Reason>,
    /// The imported functions that the first download has.
    pub imports: Vec<WasmIndex>,
    pub staying: Vec<WasmIndex>,
    pub leaving: Vec<WasmIndex>,
    /// In order of type, since stubs of one type differ in a byte or two and then compress well.
    pub stubs: Vec<WasmIndex>,
}

impl Division {
    /// `reasons` is what the profiles and the settings say. The code adds reasons of its own.
    pub fn new(original: &Original, mut reasons: Vec<Reason>, unused: Unused) -> Self {
        let (mut imports, defined): (Vec<_>, Vec<_>) = original.functions().partition(|&it| original.is_import(it));
        let given = reasons.clone();
        let given = |function: WasmIndex| Some(given[(function.0 as usize).checked_sub(imports.len())?]);
        let with = |reason| defined.iter().copied().filter(move |&function| given(function) == Some(reason));

        // What ran is known to get by without its unused callees. A function that is kept is not.
        let under_kept = original.reach(with(Reason::Keep), |function| given(function) != Some(Reason::Ran));
        for (&function, reason) in defined.iter().zip(&mut reasons).filter(|(_, reason)| !reason.stays()) {
            if under_kept.has(function) {
                *reason = Reason::CalledByKept;
            } else if unused == Unused::Defer && original.uses(function).has_segments {
                *reason = Reason::UsesSegment;
            }
        }
        let split = |reasons: &[Reason]| {
            let those = |stays| defined.iter().zip(reasons).filter(move |(_, reason)| reason.stays() == stays);
            [true, false].map(|stays| Vec::from_iter(those(stays).map(|(&function, _)| function)))
        };

        if unused == Unused::Trap {
            let [staying, leaving] = split(&reasons);
            let is_removed = original.mark(leaving.iter().copied());
            let under_removed = original.reach(leaving, |_| true);
            let needed = staying.into_iter().chain(imports.iter().copied()).filter(|&function| {
                !under_removed.has(function) || matches!(given(function), Some(Reason::Ran | Reason::Keep))
            });
            let live = original.reach(needed.chain(original.roots.iter().copied()), |it| !is_removed.has(it));
            for (&function, reason) in defined.iter().zip(&mut reasons) {
                if reason.stays() && !live.has(function) {
                    *reason = Reason::Unreachable;
                }
            }
            // An import from an ES module also evaluates that module, so each keeps one.
            let namespace = |function: WasmIndex| original.outline.imported_functions[function.0 as usize].module;
            let mut in_use =
                HashSet::<_>::from_iter(imports.iter().filter(|&&it| live.has(it)).map(|&it| namespace(it)));
            imports.retain(|&function| live.has(function) || in_use.insert(namespace(function)));
        }

        let [staying, leaving] = split(&reasons);
        let by_code = staying.iter().flat_map(|&function| original.uses(function).functions());
        // Every function that `ref.func` may name is among the roots, so a reference is to the stub wherever it is made.
        let named = original.mark(by_code.chain(original.roots.iter().copied()));
        let mut stubs = Vec::from_iter(leaving.iter().copied().filter(|&function| named.has(function)));
        stubs.sort_by_key(|&function| original.type_of(function).0);
        Self { reasons, imports, staying, leaving, stubs }
    }
}
