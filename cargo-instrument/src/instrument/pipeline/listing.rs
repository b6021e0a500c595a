//! What would become of each function, for `list`. The rewriter runs in memory, since only it knows what it skips.

use anyhow::Result;
use index_vec::IndexVec;
use serde::Serialize;

use super::analyse::{Purpose, analyse};
use super::describe::Reasons;
use super::input::Input;
use super::job::Job;
use super::summary::Summary;
use crate::formats::maps::Status;
use crate::instrument::select::{SelectedSource, polls};
use crate::model::function::FunctionId;
use crate::model::plan::{Choice, Plan};
use crate::model::source::{CopyId, SourceFunctionId};
use crate::rewrite::interface::{Rewritten, Skip};

#[derive(Serialize)]
pub struct Listing<'a> {
    pub file: &'a str,
    pub functions: Vec<ListedFunction<'a>>,
    /// The selected ones, under `lines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_functions: Option<Vec<ListedSourceFunction<'a>>>,
}

#[derive(Serialize)]
pub struct ListedSourceFunction<'a> {
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub label: &'a str,
    /// The bytes that count under its label: its own, and those of unselected functions that are inlined into it.
    pub size: u64,
    pub instances: usize,
    pub inlined_copies: usize,
    /// The functions of the artifact that hold its code.
    pub hosts: Vec<FunctionId>,
    pub selected_by: Option<&'a str>,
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
    source: Option<SelectedSource>,
    skipped: Vec<Skip>,
}

impl DryRun {
    pub fn new(job: &Job) -> Result<Self> {
        let (mut analysis, rewritten) = analyse(job, &Input::open(job.input)?, Purpose::List)?;
        let (rewritten, refusal) = match rewritten {
            Err(error) if !job.config.strict => (Rewritten::default(), Some(error)),
            rewritten => (rewritten?, None),
        };
        let mut summary = Summary::new(&analysis, &rewritten);
        summary.warnings.splice(..0, refusal.map(|error| format!("showing the selection only: {error:#}")));
        let polls = polls::in_plan(&analysis.plan, &rewritten.shapes, &analysis.sources);
        for (entry, poll) in
            analysis.plan.entries.iter_mut().zip(polls).filter_map(|(entry, poll)| Some((entry, poll?)))
        {
            entry.name = poll.rename(&entry.name);
        }
        Ok(Self { summary, plan: analysis.plan, source: analysis.source, skipped: rewritten.skipped })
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
        let source_functions = self.source.as_ref().map(|source| source_functions(source, plan));
        Listing { file: &plan.file_name, functions: rows.collect(), source_functions }
    }
}

/// In order of file and line.
fn source_functions<'a>(selected: &'a SelectedSource, plan: &Plan) -> Vec<ListedSourceFunction<'a>> {
    let SelectedSource { source, selected_by } = selected;
    let rows = source.functions.iter().zip(selected_by).map(|(function, by)| ListedSourceFunction {
        name: &function.name,
        file: function.declared.map(|line| source.files[line.file].path.as_str()),
        line: function.declared.map(|line| line.number),
        label: function.label.as_deref().unwrap_or_default(),
        size: 0,
        instances: 0,
        inlined_copies: 0,
        hosts: Vec::new(),
        selected_by: by.as_deref(),
    });
    let mut rows: IndexVec<SourceFunctionId, _> = rows.collect();
    source.instances.iter().for_each(|instance| rows[instance.function].instances += 1);
    for (id, copy) in source.copies.iter_enumerated() {
        let row = &mut rows[source.function_of(id)];
        row.inlined_copies += usize::from(copy.call.is_some());
        row.hosts.extend((row.hosts.last() != Some(&copy.host)).then_some(copy.host));
    }
    let owners = source.owners();
    let mut spans = source.spans.iter().peekable();
    for (entry, _) in plan.selected() {
        let host = entry.function.id;
        let mut add = |copy: CopyId, size: u64| owners[copy].map(|owner| rows[source.function_of(owner)].size += size);
        let mut undescribed = entry.function.size;
        while let Some(span) = spans.next_if(|span| source.copies[span.copy].host == host) {
            add(span.copy, span.size.into());
            undescribed = undescribed.saturating_sub(span.size.into());
        }
        source.own_copy(host).and_then(|own| add(own, undescribed));
    }
    let mut rows = Vec::from_iter(rows.into_iter().filter(|row| row.selected_by.is_some()));
    rows.sort_by_key(|row| (row.file.is_none_or(|file| file.starts_with('/')), row.file, row.line, row.name));
    rows
}
