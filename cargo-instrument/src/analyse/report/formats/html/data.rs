//! What the page is told. templates/report/model.js has the same types.

use std::collections::HashMap;

use clap::ValueEnum;
use index_vec::{IndexVec, index_vec};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::Serialize;

use super::source::{Copies, File};
use super::times::Lengths;
use crate::analyse::report::Report;
use crate::analyse::report::diff::Diff;
use crate::analyse::report::groups::{Group, GroupId};
use crate::analyse::report::shorten::{abridge, last_parts};
use crate::analyse::report::time_notes::EXCLUDE_ADVICE;
use crate::analyse::report::totals::{Count, Share, Status};
use crate::analyse::report::tree::NodeId;

/// The most call paths that the flame graph gets.
const FRAMES: usize = 100_000;
/// A longer name is abridged in the table.
const NAME_WIDTH: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    title: String,
    profiles: usize,
    timed: bool,
    /// What was recorded, such as `trace`.
    kind: &'static str,
    threads: Option<usize>,
    /// What stands above the figures.
    caveats: Vec<String>,
    whole: Whole,
    notes: Vec<String>,
    /// The advice, and the line of configuration.
    exclude: Option<(&'a str, String)>,
    /// The table's order and length when the page opens.
    sort: Option<String>,
    limit: Option<usize>,
    labels: Vec<Label<'a>>,
    functions: Functions<'a>,
    /// The paths and names that many functions share. Others refer to them by position.
    texts: IndexSet<&'a str>,
    /// Each before its children: function, depth, total time and calls, and 1 if the time is an estimate or 2 if the calls
    /// are too.
    frames: Vec<(GroupId, usize, u64, u64, u8)>,
    files: Vec<File<'a>>,
    diff: Option<&'a Diff<'a>>,
    /// For each frame, the time of its call path in the old run. `None` unless both runs are timed in full.
    old_totals: Option<Vec<u64>>,
}

/// The figures of all functions, whatever the filters.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Whole {
    functions: usize,
    ran: usize,
    size: u64,
    unused_size: u64,
    labels: usize,
    unused_labels: usize,
    calls: u64,
    ns: u64,
    partly_timed: bool,
    /// `None` unless the functions are those of the source.
    lines: Option<Share>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Label<'a> {
    name: &'a str,
    total: u64,
    status: &'static str,
    total_mark: &'static str,
    self_mark: &'static str,
}

/// A list for each field, since an object for each function would repeat the keys. Those that do not apply are empty.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Functions<'a> {
    name: Vec<&'a str>,
    short_names: Vec<ShortNames>,
    label: Vec<Option<GroupId>>,
    status: Vec<usize>,
    size: Vec<u64>,
    unused_size: Vec<u64>,
    calls: Vec<Count>,
    /// A sentence on what its figures leave out.
    remark: Vec<Option<usize>>,
    file: Vec<Option<usize>>,
    line: Vec<Option<u32>>,
    /// The positions of those whose calls are polls.
    polled: Vec<usize>,
    total: Vec<u64>,
    #[serde(rename = "self")]
    own: Vec<u64>,
    /// The signs before the total and the self time.
    marks: Vec<[&'static str; 2]>,
    lengths: Vec<Option<Lengths>>,
    estimated: Vec<bool>,
    /// The number that ran, and the number whose count is known.
    lines: Vec<[u64; 2]>,
    copies: Vec<Copies>,
}

/// For the table, the name if it is abridged, and the number of UTF-16 units in its last `::part`. For the charts, its
/// last two parts and its last.
#[derive(Serialize)]
struct ShortNames(Option<String>, usize, String, String);

impl<'a> Data<'a> {
    pub fn of(report: &'a Report, compared: Option<(&Report, &'a Diff)>) -> Self {
        let (old, diff) = compared.unzip();
        let frames = report.tree.heaviest(FRAMES);
        let mut texts = IndexSet::new();
        let groups = &report.functions.groups.raw;
        let short_names = groups.par_iter().map(|group| ShortNames::of(&group.name)).collect();
        let mut functions = Functions { short_names, ..Functions::default() };
        groups.iter().for_each(|group| functions.push(report, group, &mut texts));
        let frame = |(id, total_ns): (NodeId, u64)| {
            let node = &report.tree.nodes[id];
            (node.group, node.depth, total_ns, node.calls, if node.calls_estimated { 2 } else { node.estimated.into() })
        };
        let label = |label: &'a Group| Label {
            name: &label.name,
            total: label.total_ns,
            status: label.status.key(),
            total_mark: marks(label)[0],
            self_mark: marks(label)[1],
        };
        Self {
            title: report.summary.title(),
            profiles: report.summary.profiles,
            timed: report.summary.is_timed(),
            kind: match report.summary {
                summary if summary.timed.is_some() => "timings",
                summary if summary.is_traced() => "trace",
                _ if report.is_of_source() => "line counts",
                _ => "call counts",
            },
            threads: report.thread_count(),
            caveats: report.caveats().into_iter().chain(report.filter_note()).collect(),
            whole: Whole::of(report),
            notes: report.notes(),
            exclude: report.exclude_line().map(|line| (EXCLUDE_ADVICE, line)),
            sort: report.sort().to_possible_value().map(|value| value.get_name().to_owned()),
            limit: report.view.limit().filter(|&limit| limit < groups.len()),
            labels: report.labels.groups.iter().map(label).collect(),
            functions,
            texts,
            diff,
            old_totals: old.and_then(|old| old_totals(old, report, &frames)),
            frames: frames.into_iter().map(frame).collect(),
            files: report.covered_files().iter().map(|file| File::of(file, !report.view.no_source)).collect(),
        }
    }
}

fn marks(group: &Group) -> [&'static str; 2] {
    group.times().map_or([""; 2], |times| times.map(|time| time.mark.sign()))
}

/// Call paths are paired by the names along them. Namesakes below one caller cannot be told apart, so they share the
/// old time in the proportions of the new.
fn old_totals(old: &Report, new: &Report, frames: &[(NodeId, u64)]) -> Option<Vec<u64>> {
    let is_whole = |run: &Report| run.summary.is_timed() && !run.whole.is_partly_timed() && !run.tree.pruned;
    if !is_whole(old) || !is_whole(new) {
        return None;
    }
    // The old and the new time of each path, which is its caller's position here and a name.
    let mut paths = IndexMap::<(Option<usize>, &str), [u64; 2]>::new();
    let [_, path_of] = [(0, old), (1, new)].map(|(side, run)| {
        let mut path_of: IndexVec<NodeId, _> = index_vec![None];
        for (node, total) in run.tree.nodes.iter().zip(run.tree.totals()).skip(1) {
            let path = paths.entry((path_of[node.parent], &run.functions.groups[node.group].name));
            path_of.push(Some(path.index()));
            let sum = &mut path.or_default()[side];
            *sum = sum.saturating_add(total);
        }
        path_of
    });
    let old_total = |&(node, total): &(NodeId, u64)| {
        let [old, new] = paths[path_of[node]?];
        Some((u128::from(old) * u128::from(total) / u128::from(new.max(1))) as u64)
    };
    frames.iter().map(old_total).collect()
}

impl Whole {
    fn of(report: &Report) -> Self {
        let mut labels = HashMap::<_, Status>::new();
        for function in report.subject {
            let status = labels.entry(&function.label).or_default();
            *status = function.status.max(*status);
        }
        let whole = &report.whole;
        Self {
            functions: whole.functions,
            ran: whole.called,
            size: whole.size,
            unused_size: whole.bytes.unused,
            labels: labels.len(),
            unused_labels: labels.values().filter(|&&status| status == Status::NeverRan).count(),
            calls: whole.calls,
            ns: whole.time.self_ns,
            partly_timed: whole.is_partly_timed(),
            lines: report.is_of_source().then(|| whole.lines()),
        }
    }
}

impl<'a> Functions<'a> {
    fn push(&mut self, report: &'a Report, group: &'a Group, texts: &mut IndexSet<&'a str>) {
        let function = report.first(group);
        let mut text = |text: &'a str| texts.insert_full(text).0;
        let remark = match function {
            _ if function.other_instance_ran => Some("another instance ran"),
            _ if function.inlined && !report.is_of_source() => Some("inlined too"),
            _ => None,
        };
        self.polled.extend(function.is_async.then_some(self.name.len()));
        self.name.push(&group.name);
        self.label.push(report.labels.group_of[group.first]);
        self.status.push(text(group.status.key()));
        self.size.push(group.size);
        self.unused_size.push(group.bytes.unused);
        self.calls.push(group.known_calls());
        self.remark.push(function.skipped.as_deref().or(remark).map(&mut text));
        self.file.push(function.file.as_deref().map(&mut text));
        self.line.push(function.line);
        if report.summary.is_timed() {
            self.total.push(group.total_ns);
            self.own.push(group.time.self_ns);
            self.marks.push(marks(group));
            self.lengths.push(Lengths::of(group));
        }
        if let Some(coverage) = report.summary.coverage.as_ref().filter(|_| report.is_of_source()) {
            let lines = group.lines();
            self.estimated.push(group.estimated);
            self.lines.push([lines.ran, lines.known()]);
            self.copies.push(Copies::of(coverage.copies(group.first).collect(), text));
        }
    }
}

impl ShortNames {
    fn of(name: &str) -> Self {
        let (listed, shortest) = (abridge(name, NAME_WIDTH), abridge(name, 0));
        let last = last_parts(&listed, 1).encode_utf16().count() + "::".len();
        let [two, one] = [2, 1].map(|count| last_parts(&shortest, count).to_owned());
        Self((listed != name).then_some(listed), last, two, one)
    }
}
