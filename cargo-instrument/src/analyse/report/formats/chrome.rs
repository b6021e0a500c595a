//! Chrome's trace events, which Perfetto and Chrome's performance panel open. Events are streamed as they are read.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use index_vec::IndexVec;
use serde_json::json;

use crate::analyse::report::Report;
use crate::analyse::report::groups::GroupId;
use crate::formats::profile::trace::EventKind;

/// Viewers hold the whole file in memory, at about 200 bytes of it a call.
const MANY_CALLS: u64 = 3_000_000;

pub fn size_warning(report: &Report) -> Option<String> {
    let calls = report.shown.time.calls;
    (calls > MANY_CALLS)
        .then(|| format!("{calls} calls may be too many for a viewer: use `--filter`, or `--format firefox`"))
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let grouping = report.chosen();
    let identities: IndexVec<GroupId, _> = (grouping.groups.iter())
        .map(|group| {
            let label = &report.first(group).label;
            format!(r#""name":{},"cat":{}"#, json!(group.name), json!(label))
        })
        .collect();
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{},"traceEvents":["#, json!({ "notes": report.all_notes() }))?;
    let mut processes = HashSet::new();
    let mut separator = "";
    for thread in &report.threads {
        let (pid, tid) = (thread.process, thread.id);
        let process = processes.insert(pid).then(|| ("process_name", thread.module().to_owned()));
        for (key, name) in process.into_iter().chain([("thread_name", thread.name())]) {
            let event = json!({"ph": "M", "cat": "__metadata", "name": key, "pid": pid, "tid": tid, "ts": 0, "args": {"name": name}});
            write!(out, "{separator}\n{event}")?;
            separator = ",";
        }
        let ids = format!(r#""pid":{pid},"tid":{tid}"#);
        // Begin and end events keep their nesting where a coarse clock gives several the same time.
        thread.replay(|step| {
            let Some(group) = grouping.group_of[step.row] else { return Ok(()) };
            let (phase, args) = match step.kind {
                EventKind::Enter => ("B", ""),
                EventKind::Inherited => ("B", r#","args":{"inherited":true}"#),
                EventKind::Exit => ("E", ""),
                EventKind::Unwound => ("E", r#","args":{"returned":false}"#),
            };
            let (identity, us, ns) = (&identities[group], step.ns / 1000, step.ns % 1000);
            Ok(write!(out, ",\n{{\"ph\":\"{phase}\",{identity},{ids},\"ts\":{us}.{ns:03}{args}}}")?)
        })?;
    }
    Ok(writeln!(out, "\n]}}")?)
}
