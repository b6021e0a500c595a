//! What traces and the `time` probe add to the JSON report.

use indexmap::IndexMap;
use serde::Serialize;

use crate::analyse::report::Report;
use crate::analyse::report::groups::{Group, GroupId};
use crate::analyse::report::neighbours::{Edge, Neighbourhood, Side};
use crate::analyse::report::slowest::SlowCall;
use crate::analyse::report::times::{Figure, Mark};
use crate::analyse::report::tree::NodeId;
use crate::model::function::FunctionId;
use crate::model::probe::TraceKeep;

/// Of a function or a group.
#[derive(Serialize)]
pub struct Times {
    total_ns: Option<u64>,
    self_ns: Option<u64>,
    /// Whether the times are lower bounds.
    partly_timed: bool,
    p50_ns: Option<u64>,
    p90_ns: Option<u64>,
    p99_ns: Option<u64>,
    max_ns: Option<u64>,
    timed_calls: u64,
    estimated: bool,
    self_estimated: bool,
}

/// Of the whole report.
#[derive(Serialize)]
pub struct Sections<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Trace<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<TimeProbe>,
    #[serde(flatten)]
    neighbours: IndexMap<String, Vec<Subject<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slowest: Option<Vec<Call<'a>>>,
}

#[derive(Serialize)]
struct Trace<'a> {
    threads: usize,
    timed_calls: u64,
    dropped_calls: u64,
    probe_cost_ns: Option<f64>,
    exclude: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keep: Option<TraceKeep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolution_ns: Option<u64>,
}

#[derive(Serialize)]
struct TimeProbe {
    threads: Option<usize>,
    total_ns: u64,
    timed_calls: u64,
    overhead_ns: u64,
    resolution_ns: Option<u64>,
    pruned: bool,
}

/// A function whose callers or callees were asked for.
#[derive(Serialize)]
struct Subject<'a> {
    id: Option<FunctionId>,
    name: &'a str,
    calls: Option<u64>,
    #[serde(flatten)]
    times: Times,
    /// One list, under the same key as the subjects.
    #[serde(flatten)]
    neighbours: IndexMap<String, Vec<Neighbour<'a>>>,
}

#[derive(Serialize)]
struct Neighbour<'a> {
    id: Option<FunctionId>,
    /// `None` for the caller of a thread's outermost call.
    name: Option<&'a str>,
    calls: u64,
    total_ns: u64,
    calls_estimated: bool,
    estimated: bool,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    process: u64,
    thread: u64,
    thread_name: String,
    start_ns: u64,
    total_ns: u64,
    partly_timed: bool,
    callers: Vec<&'a str>,
    /// Depth first. It is flat, since many readers of JSON limit its nesting.
    tree: Vec<Path<'a>>,
}

#[derive(Serialize)]
struct Path<'a> {
    depth: usize,
    name: &'a str,
    calls: u64,
    total_ns: u64,
    self_ns: u64,
}

impl Times {
    pub fn of(group: &Group) -> Self {
        let [total_ns, self_ns] = group.known_times().map_or([None; 2], |times| times.map(Some));
        let [p50_ns, p90_ns, p99_ns, max_ns] = group.percentiles.map(|figure| figure.and_then(Figure::known));
        let (partly_timed, timed_calls) = (group.is_partly_timed(), group.time.timed_calls);
        let (estimated, self_estimated) = (group.time.is_estimated(), group.is_self_estimated());
        Self { total_ns, self_ns, partly_timed, p50_ns, p90_ns, p99_ns, max_ns, timed_calls, estimated, self_estimated }
    }
}

impl<'a> Sections<'a> {
    pub fn of(report: &'a Report) -> Self {
        let (summary, whole) = (report.summary, &report.whole);
        let resolution_ns = Some(report.resolution_ns()).filter(|&ns| ns > 0);
        let trace = summary.is_traced().then(|| Trace {
            threads: report.thread_count().unwrap_or(0),
            timed_calls: whole.time.calls,
            dropped_calls: whole.calls.saturating_sub(whole.time.calls),
            probe_cost_ns: report.probe_cost_ns(),
            exclude: report.worth_excluding(),
            keep: summary.traces.iter().map(|traced| traced.trace.keep).find(|&keep| keep == TraceKeep::Last),
            min_ns: Some(summary.min_ns()).filter(|&ns| ns > 0),
            resolution_ns,
        });
        let time = summary.timed.as_ref().map(|timed| timed.timings()).map(|timings| TimeProbe {
            threads: report.thread_count(),
            total_ns: whole.time.self_ns,
            timed_calls: whole.time.timed_calls,
            overhead_ns: timings.overhead_ns,
            resolution_ns,
            pruned: timings.pruned,
        });
        let neighbours = Side::BOTH.into_iter().filter_map(|side| Some((key(side), subjects(report, side)?)));
        let slowest = report.slowest.iter().map(|call| Call::of(report, call));
        let slowest = (!report.view.slowest.is_empty()).then(|| slowest.collect());
        Self { trace, time, neighbours: neighbours.collect(), slowest }
    }
}

fn key(side: Side) -> String {
    format!("{}s", side.noun())
}

fn subjects<'a>(report: &'a Report, side: Side) -> Option<Vec<Subject<'a>>> {
    let groups = &report.neighbours.as_ref()?.grouping.groups;
    let id = |group: &Group| report.first(group).id.filter(|_| group.functions == 1);
    let limit = report.view.limit().unwrap_or(usize::MAX);
    let neighbour = |(other, edge): (Option<GroupId>, Edge)| {
        let (other, Edge { calls, total_ns, calls_estimated, estimated }) = (other.map(|other| &groups[other]), edge);
        let name = other.map(|other| other.name.as_str());
        Neighbour { id: other.and_then(id), name, calls, total_ns, calls_estimated, estimated }
    };
    let subject = |Neighbourhood { subject, edges }| {
        let group = &groups[subject];
        let neighbours = [(key(side), edges.into_iter().take(limit).map(neighbour).collect())].into();
        Subject { id: id(group), name: &group.name, calls: group.known_calls(), times: Times::of(group), neighbours }
    };
    Some(Vec::from_iter(report.neighbours_on(side).into_iter().map(subject))).filter(|all| !all.is_empty())
}

impl<'a> Call<'a> {
    fn of(report: &'a Report, call: &SlowCall) -> Self {
        let thread = &report.threads[call.thread];
        let path = |(id, total_ns): (NodeId, u64)| {
            let node = &call.tree.nodes[id];
            let name = &report.chosen().groups[node.group].name;
            Path { depth: node.depth - 1, name, calls: node.calls, total_ns, self_ns: node.self_ns }
        };
        Self {
            name: &report.subject[call.row].name,
            process: thread.process,
            thread: thread.id,
            thread_name: thread.name(),
            start_ns: call.start_ns,
            total_ns: call.length.ns,
            partly_timed: call.length.mark == Mark::AtLeast,
            callers: call.callers.iter().map(|&row| report.subject[row].name.as_str()).collect(),
            tree: call.tree.heaviest(usize::MAX).into_iter().map(path).collect(),
        }
    }
}
