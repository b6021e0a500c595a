//! What a rewrite did, for the user to be told.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::analysis::Analysis;
use super::describe::Reasons;
use crate::formats::maps::Status;
use crate::instrument::select::Unmatched;
use crate::model::function::Location;
use crate::model::names;
use crate::model::plan::Plan;
use crate::model::probe::Probe;
use crate::rewrite::interface::Rewritten;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub file: String,
    pub probe: Probe,
    pub functions: usize,
    pub instrumented: usize,
    pub skipped: Vec<Skipped>,
    /// Under `lines`, the basic blocks of the selected functions, and how many of them have a counter.
    pub blocks: usize,
    pub counted_blocks: usize,
    /// The patterns and listed names that match here, and so need no warning for another artifact.
    pub matched: Vec<String>,
    pub unmatched: Vec<Unmatched>,
    pub warnings: Vec<String>,
    /// These are true only once the outputs are in place.
    pub notes: Vec<String>,
    /// Where a stripped input's symbols came from.
    #[serde(skip)]
    pub debug_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

impl Summary {
    pub(super) fn new(analysis: &Analysis, rewritten: &Rewritten) -> Self {
        let plan = &analysis.plan;
        let reasons = Reasons::new(&rewritten.skipped);
        let skipped = plan.entries.iter().filter_map(|entry| match reasons.status(entry) {
            (Status::Skipped, Some(reason)) => Some(Skipped { name: entry.name.clone(), reason: reason.to_owned() }),
            _ => None,
        });
        let skipped: Vec<_> = skipped.collect();
        let debug_file = analysis.debug_file.as_ref().map(|path| format!("the debug file is `{}`", path.display()));
        Self {
            file: plan.file_name.clone(),
            probe: plan.options.probe,
            functions: plan.entries.len(),
            instrumented: plan.selected().count() - skipped.len(),
            skipped,
            blocks: rewritten.blocks.list.len(),
            counted_blocks: rewritten.blocks.list.iter().filter(|block| block.counter.is_some()).count(),
            matched: analysis.matched.clone(),
            unmatched: analysis.unmatched.clone(),
            warnings: [&analysis.warnings[..], &rewritten.warnings].concat(),
            notes: debug_file.into_iter().chain(advise_names(plan)).collect(),
            debug_file: analysis.debug_file.clone(),
        }
    }
}

/// A stripped file has names only for what it exports.
fn advise_names(plan: &Plan) -> Option<String> {
    let (unnamed, named): (Vec<_>, Vec<_>) = plan.entries.iter().partition(|entry| names::is_placeholder(&entry.name));
    let is_stripped = !unnamed.is_empty() && named.iter().all(|entry| entry.function.exported);
    is_stripped.then(|| {
        let source = match unnamed[0].function.location {
            Location::Wasm { .. } => "an unstripped copy or a symbol map with `--names`",
            Location::Native { .. } => "its debug file with `--names`, or later with `report --symbols`",
        };
        format!(
            "`{}` has no function names, so reports will show `{}` and the like; give {source}",
            plan.file_name, unnamed[0].name
        )
    })
}
