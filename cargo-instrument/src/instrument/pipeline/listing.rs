//! What would become of each function, for `list`. The rewriter runs in memory, since only it knows what it skips.

use anyhow::Result;
use serde::Serialize;

use super::analyse::analyse;
use super::describe::Reasons;
use super::input::Input;
use super::job::Job;
use super::summary::Summary;
use crate::formats::maps::Status;
use crate::model::function::FunctionId;
use crate::model::plan::{Choice, Plan};
use crate::rewrite::interface::{Rewritten, Skip};

#[derive(Serialize)]
pub struct Listing<'a> {
    pub file: &'a str,
    pub functions: Vec<ListedFunction<'a>>,
}

#[derive(Serialize)]
pub struct ListedFunction<'a> {
    pub id: FunctionId,
    pub name: &'a str,
    pub symbol: &'a str,
    pub aliases: &'a [String],
    pub label: Option<&'a str>,
    pub size: u64,
    pub status: Status,
    pub selected_by: Option<&'a str>,
    pub reason: Option<&'a str>,
}

/// A rewrite that wrote no file.
pub struct DryRun {
    pub summary: Summary,
    plan: Plan,
    skipped: Vec<Skip>,
}

impl DryRun {
    pub fn new(job: &Job) -> Result<Self> {
        let (analysis, rewritten) = analyse(job, &Input::open(job.input)?)?;
        let (rewritten, refusal) = match rewritten {
            Err(error) if !job.config.strict => (Rewritten::default(), Some(error)),
            rewritten => (rewritten?, None),
        };
        let mut summary = Summary::new(&analysis, &rewritten);
        summary.warnings.splice(..0, refusal.map(|error| format!("showing the selection only: {error:#}")));
        Ok(Self { summary, plan: analysis.plan, skipped: rewritten.skipped })
    }

    pub fn listing(&self) -> Listing<'_> {
        let Self { plan, skipped, .. } = self;
        let reasons = Reasons::new(skipped);
        let rows = plan.entries.iter().map(|entry| {
            let function = &entry.function;
            let (status, reason) = reasons.status(entry);
            let selected_by = match &entry.choice {
                Choice::Selected { by, .. } => Some(by.as_str()),
                Choice::Unselected { .. } => None,
            };
            ListedFunction {
                id: function.id,
                name: &entry.name,
                symbol: &function.symbol,
                aliases: &function.aliases,
                label: plan.label_of(entry),
                size: function.size,
                status,
                selected_by,
                reason,
            }
        });
        Listing { file: &plan.file_name, functions: rows.collect() }
    }
}
