//! The Firefox Profiler's processed format. Each stretch of time on one stack is a sample weighted by its length.
//! Version 47 keeps all tables in their thread, so threads are written one at a time; the profiler upgrades it.
//! The crate fxprof-processed-profile cannot write this: its weights are whole milliseconds.
//! <https://github.com/firefox-devtools/profiler/blob/main/docs-developer/CHANGELOG-formats.md>

use std::io::Write;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

use crate::analyse::report::Report;
use crate::analyse::report::replay::{self, Thread};
use crate::analyse::report::tree::{CallTree, NodeId, Place, ROOT};

const FORMAT_VERSION: u32 = 47;
const COLOURS: [&str; 8] = ["blue", "green", "orange", "purple", "yellow", "lightblue", "magenta", "brown"];

/// A trace of more calls is cut into slices of equal numbers of events, with a sample for each stack in a slice.
/// That keeps every total, and loses only the order within a slice.
const EXACT_CALLS: u64 = 200_000;
const SLICES: u64 = 2_000;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let category = |name: &str, colour: &str| json!({"name": name, "color": colour, "subcategories": ["Other"]});
    let labels = report.labels.groups.iter().zip(COLOURS.iter().cycle());
    let categories: Vec<_> =
        [category("Other", "grey")].into_iter().chain(labels.map(|(label, hue)| category(&label.name, hue))).collect();
    let notes = report.all_notes().into_iter().map(|note| json!({"label": "Note", "format": "string", "value": note}));
    let meta = json!({
        "extra": [{"label": "cargo instrument", "entries": Vec::from_iter(notes)}],
        "preprocessedProfileVersion": FORMAT_VERSION, "version": 27, "product": report.summary.title(),
        "startTime": ms(replay::start_unix_ns(report.summary)), "interval": 0.001, "processType": 0, "stackwalk": 0,
        "categories": categories, "markerSchema": [], "symbolicated": true, "symbolicationNotSupported": true,
        "usesOnlyOneStackType": true, "doesNotUseFrameImplementation": true, "sourceCodeIsNotOnSearchfox": true,
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"pages":[],"counters":[],"threads":["#)?;
    let calls = report.whole.time.calls;
    let slice = if calls <= EXACT_CALLS { 1 } else { 2 * calls / SLICES };
    for (index, thread) in report.threads.iter().enumerate() {
        write!(out, "{}", if index == 0 { "" } else { "," })?;
        write_thread(report, thread, slice, out)?;
    }
    Ok(writeln!(out, "]}}")?)
}

fn ms(ns: u64) -> f64 {
    ns as f64 / 1e6
}

#[derive(Default, Serialize)]
struct Samples {
    stack: Vec<usize>,
    time: Vec<f64>,
    weight: Vec<f64>,
    #[serde(rename = "weightType")]
    weight_type: &'static str,
    length: usize,
}

impl Samples {
    /// Lays the times of a slice's nodes end to end, and empties it.
    fn push(&mut self, mut start_ns: u64, slice: &mut IndexMap<NodeId, u64>) {
        for (node, ns) in slice.drain(..) {
            self.stack.push(node.index() - 1);
            self.time.push(ms(start_ns));
            self.weight.push(ms(ns));
            self.length += 1;
            start_ns += ns;
        }
    }
}

#[derive(Serialize)]
struct Document {
    samples: Samples,
    #[serde(flatten)]
    rest: Value,
}

fn write_thread(report: &Report, thread: &Thread, slice_steps: u64, out: &mut dyn Write) -> Result<()> {
    let mut tree = CallTree::new(report.view.folds_calls());
    let mut samples = Samples { weight_type: "tracing-ms", ..Samples::default() };
    let (mut slice, mut stack) = (IndexMap::new(), Vec::<Place>::new());
    let (mut first_ns, mut start_ns, mut now_ns, mut steps) = (None, 0, 0, 0);
    thread.replay(|step| {
        first_ns.get_or_insert(step.ns);
        if slice.is_empty() {
            start_ns = now_ns;
        }
        let current = stack.last().copied().unwrap_or_default();
        if current.node != ROOT && step.ns > now_ns {
            *slice.entry(current.node).or_default() += step.ns - now_ns;
        }
        if step.opens() {
            stack.push(tree.place(current, report.chosen().group_of[step.row]));
        } else {
            stack.pop();
        }
        (now_ns, steps) = (step.ns, steps + 1);
        if steps % slice_steps == 0 {
            samples.push(start_ns, &mut slice);
        }
        Ok(())
    })?;
    samples.push(start_ns, &mut slice);
    let mut rest = tables(report, &tree);
    let description = json!({
        "name": thread.name(), "processName": thread.module(), "processType": "default",
        "pid": thread.process.to_string(), "tid": thread.id, "isMainThread": thread.id == thread.process,
        "processStartupTime": 0, "processShutdownTime": null, "pausedRanges": [],
        "registerTime": ms(first_ns.unwrap_or(0)), "unregisterTime": ms(now_ns),
        "markers": {"data": [], "name": [], "startTime": [], "endTime": [], "phase": [], "category": [], "length": 0},
        "resourceTable": {"lib": [], "name": [], "host": [], "type": [], "length": 0},
        "nativeSymbols": {"libIndex": [], "address": [], "name": [], "functionSize": [], "length": 0},
    });
    if let (Value::Object(rest), Value::Object(description)) = (&mut rest, description) {
        rest.extend(description);
    }
    Ok(serde_json::to_writer(out, &Document { samples, rest })?)
}

/// A stack for each node of the tree but its root, and a frame and a function for each group in it.
fn tables(report: &Report, tree: &CallTree) -> Value {
    let nodes = &tree.nodes.raw[1..];
    let mut used = IndexSet::new();
    let frames: Vec<_> = nodes.iter().map(|node| used.insert_full(node.group).0).collect();
    let prefixes: Vec<_> = nodes.iter().map(|node| node.parent.index().checked_sub(1)).collect();
    let mut strings = IndexSet::new();
    let (mut names, mut files, mut lines, mut categories) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for group in used.iter().map(|&group| &report.chosen().groups[group]) {
        let function = Some(report.first(group)).filter(|_| group.functions == 1);
        names.push(strings.insert_full(group.name.as_str()).0);
        files.push(function.and_then(|function| function.file.as_deref()).map(|file| strings.insert_full(file).0));
        lines.push(function.and_then(|function| function.line));
        categories.push(report.labels.group_of[group.first].map_or(0, |label| label.index() + 1));
    }
    let length = used.len();
    let all = |value: Value| vec![value; length];
    json!({
        "stringArray": strings,
        "stackTable": {
            "category": frames.iter().map(|&frame| categories[frame]).collect::<Vec<_>>(),
            "subcategory": vec![0; nodes.len()], "frame": frames, "prefix": prefixes, "length": nodes.len(),
        },
        "frameTable": {
            "func": (0..length).collect::<Vec<_>>(), "category": categories, "subcategory": all(json!(0)),
            "address": all(json!(-1)), "inlineDepth": all(json!(0)), "nativeSymbol": all(Value::Null),
            "innerWindowID": all(json!(0)), "implementation": all(Value::Null), "line": lines,
            "column": all(Value::Null), "length": length,
        },
        "funcTable": {
            "name": names, "isJS": all(json!(false)), "relevantForJS": all(json!(false)), "resource": all(json!(-1)),
            "fileName": files, "lineNumber": lines, "columnNumber": all(Value::Null), "length": length,
        },
    })
}
