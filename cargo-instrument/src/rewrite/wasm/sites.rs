//! Decides which of the selected functions get a probe, and why any does not.

use std::collections::HashMap;

use rayon::prelude::*;

use super::callbacks::Callbacks;
use super::resume::{Resumable, Suspension};
use super::signatures::Signatures;
use super::{bindgen, limits};
use crate::formats::wasm::Outline;
use crate::model::blocks::CounterId;
use crate::model::function::{FunctionId, WasmIndex};
use crate::model::plan::{LabelId, Plan};
use crate::model::probe::Probe;
use crate::rewrite::interface::Skip;

/// A function that gets a probe.
pub struct Site<'a> {
    pub id: FunctionId,
    /// The counter of its calls, which is also its position in the catalog.
    pub calls: CounterId,
    pub label: LabelId,
    pub resumable: Option<Resumable<'a>>,
}

impl Site<'_> {
    pub fn index(&self) -> WasmIndex {
        WasmIndex(self.id.0)
    }
}

pub struct Sites<'a> {
    /// In order of id.
    pub list: Vec<Site<'a>>,
    pub skipped: Vec<Skip>,
    /// The functions, selected or not, whose code must not change at all, and why.
    pub left_alone: HashMap<WasmIndex, &'a str>,
}

impl<'a> Sites<'a> {
    pub fn choose(
        module: &Outline<'a>,
        signatures: &Signatures,
        plan: &Plan,
        callbacks: &Callbacks,
        oversized: &'a [Skip],
    ) -> Self {
        let mut left_alone = HashMap::new();
        if bindgen::is_pending(module) {
            left_alone.extend(bindgen::interpreted(module).into_iter().map(|index| (index, bindgen::REASON)));
        }
        left_alone.extend(oversized.iter().map(|skip| (WasmIndex(skip.function.0), skip.reason.as_str())));

        // `time` gives a function a countdown besides its counter.
        let globals_each = if plan.options.probe == Probe::Time { 2 } else { 1 };
        let (mut chosen, mut skipped) = (Vec::new(), Vec::new());
        for (calls, (entry, label)) in plan.selected().enumerate() {
            let (function, index) = (&entry.function, WasmIndex(entry.function.id.0));
            let is_full = chosen.len() >= limits::free_globals(module) / globals_each;
            let reason = (left_alone.get(&index).copied())
                .or_else(|| callbacks.skip_reason(module, index, &function.symbol))
                .or(is_full.then_some("engines allow the module no more globals to count in"));
            match reason {
                Some(reason) => skipped.push(Skip { function: function.id, reason: reason.to_owned() }),
                None => chosen.push((function, CounterId::new(calls), label)),
            }
        }
        let suspension = Suspension::detect(module);
        let list = chosen.into_par_iter().map(|(function, calls, label)| {
            let index = WasmIndex(function.id.0);
            let resumable = suspension.and_then(|it| it.of(module, signatures, index, function.exported));
            Site { id: function.id, calls, label, resumable }
        });
        Self { list: list.collect(), skipped, left_alone }
    }
}
