//! The report as one page that needs no network: its style, script and data are all inside it.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use crate::analyse::report::Report;
use crate::analyse::report::groups::GroupId;
use crate::analyse::report::notes::EXCLUDE_ADVICE;
use crate::analyse::report::shorten::{abridge, last_parts};
use crate::analyse::report::totals::Status;
use crate::analyse::report::tree::NodeId;
use crate::formats::javascript::{Bundle, template};

/// Each module after those that it imports.
const SCRIPTS: [&str; 6] = [
    template!("report/model.js"),
    template!("report/canvas.js"),
    template!("report/treemap.js"),
    template!("report/flame.js"),
    template!("report/table.js"),
    template!("report/main.js"),
];

/// The most call paths that the flame graph gets.
const FRAMES: usize = 100_000;
/// A longer name is abridged in the table.
const NAME_WIDTH: usize = 100;

/// `Data` in templates/report/model.js.
#[derive(Serialize)]
struct Data<'a> {
    title: String,
    profiles: usize,
    /// `None` without a trace.
    threads: Option<usize>,
    /// What stands above the figures.
    caveats: Vec<String>,
    whole: Whole,
    notes: Vec<String>,
    /// The advice, and the line of configuration.
    exclude: Option<(&'a str, String)>,
    /// Name, total time, status, and whether it is only partly timed.
    labels: Vec<(&'a str, u64, &'static str, bool)>,
    files: IndexSet<&'a str>,
    functions: Vec<Function<'a>>,
    /// For each function.
    short_names: Vec<ShortNames>,
    /// Each before its children: function, depth, total time and calls.
    frames: Vec<(GroupId, usize, u64, u64)>,
}

/// The figures of all functions, whatever the filters.
#[derive(Serialize)]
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
        }
    }
}

/// Name, label, size, calls, total time, self time, whether inlined too, why skipped, file, line, and whether it is
/// only partly timed.
type Function<'a> =
    (&'a str, Option<GroupId>, u64, Option<u64>, u64, u64, bool, Option<&'a str>, Option<usize>, Option<u32>, bool);

/// For the table, the name if it is abridged, and the number of UTF-16 units in its last `::part`. For the charts, its
/// last two parts and its last.
#[derive(Serialize)]
struct ShortNames(Option<String>, usize, String, String);

impl ShortNames {
    fn of(name: &str) -> Self {
        let (listed, shortest) = (abridge(name, NAME_WIDTH), abridge(name, 0));
        let last = last_parts(&listed, 1).encode_utf16().count() + "::".len();
        let [two, one] = [2, 1].map(|count| last_parts(&shortest, count).to_owned());
        Self((listed != name).then_some(listed), last, two, one)
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut files = IndexSet::new();
    let mut functions = Vec::new();
    for group in &report.chosen().groups {
        let row = report.first(group);
        functions.push((
            group.name.as_str(),
            report.labels.group_of[group.first],
            group.size,
            group.known_calls(),
            group.total_ns,
            group.time.self_ns,
            group.inlined,
            row.skipped.as_deref(),
            row.file.as_deref().map(|file| files.insert_full(file).0),
            row.line,
            group.is_partly_timed(),
        ));
    }
    let frame = |(index, total_ns): (NodeId, u64)| {
        let node = &report.tree.nodes[index];
        (node.group, node.depth, total_ns, node.calls)
    };
    let data = Data {
        title: report.summary.title(),
        profiles: report.summary.profiles,
        threads: report.summary.is_traced().then(|| report.thread_count()),
        caveats: report.caveats().into_iter().chain(report.filter_note()).collect(),
        whole: Whole::of(report),
        notes: report.notes(),
        exclude: report.exclude_line().map(|line| (EXCLUDE_ADVICE, line)),
        labels: report
            .labels
            .groups
            .iter()
            .map(|label| (label.name.as_str(), label.total_ns, label.status.key(), label.is_partly_timed()))
            .collect(),
        files,
        functions,
        short_names: report.chosen().groups.raw.par_iter().map(|group| ShortNames::of(&group.name)).collect(),
        frames: report.tree.heaviest(FRAMES).into_iter().map(frame).collect(),
    };
    // Without a `<`, no name can end the script element or open a comment in it.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    let script = Bundle { modules: &SCRIPTS, internal: 0, separator: "\n" }.source();
    let page = template!("report/page.html")
        .replace("/* style */", template!("report/style.css"))
        .replace("/* script */", &script);
    // The data goes in last, so that no name is taken for a placeholder.
    let page = page.replacen("/* data */", &data, 1);
    Ok(out.write_all(page.as_bytes())?)
}
