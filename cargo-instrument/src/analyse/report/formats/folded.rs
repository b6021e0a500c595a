//! Folded stacks, and the flame graph that inferno draws from them. With times, they give each call path's self time
//! in nanoseconds. Counts have no paths, so they give each function's calls below its label.

use std::io::Write;

use anyhow::{Result, ensure};
use index_vec::{IndexVec, index_vec};
use inferno::flamegraph;

use crate::analyse::report::text::printable;
use crate::analyse::report::tree::NodeId;
use crate::analyse::report::{By, Format, Report};

/// More frames than a screen has room to tell apart.
const DRAWN_FRAMES: usize = 20_000;
/// inferno adds the weights up in a `usize` and multiplies that, so heavier graphs are drawn in larger units.
const DRAWN_WEIGHT: u128 = (usize::MAX >> 10) as u128;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    each_stack(report, usize::MAX, |path, weight| Ok(writeln!(out, "{path} {weight}")?))
}

pub fn write_flame_graph(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut stacks = Vec::new();
    each_stack(report, DRAWN_FRAMES, |path, weight| {
        stacks.push((path.to_owned(), u128::from(weight)));
        Ok(())
    })?;
    ensure!(!stacks.is_empty(), "there is nothing to draw: no call was recorded");
    let mut options = flamegraph::Options::default();
    options.title = printable(&report.summary.title()).into();
    let is_partial = report.summary.is_timed() && report.whole.is_partly_timed();
    let remarks = [
        report.summary.window.as_ref().map(|extent| format!("Only {extent}.")),
        is_partial.then(|| "Not all calls were timed.".to_owned()),
        report.tree.nodes.iter().any(|node| node.estimated).then(|| "A time marked ~ is an estimate.".to_owned()),
        report.filter_note(),
    ];
    let remarks = Vec::from_iter(remarks.into_iter().flatten());
    options.subtitle = (!remarks.is_empty()).then(|| printable(&remarks.join(" ")).into());
    let unit = if report.summary.is_timed() { "ns" } else { "calls" };
    let scale = stacks.iter().map(|(_, weight)| weight).sum::<u128>().div_ceil(DRAWN_WEIGHT);
    options.count_name = if scale > 1 { format!("× {scale} {unit}") } else { unit.to_owned() };
    options.deterministic = true;
    let lines = Vec::from_iter(stacks.into_iter().map(|(path, weight)| format!("{path} {}", weight.div_ceil(scale))));
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?)
}

/// Visits the `limit` heaviest paths with their weights. The time of the others goes to their callers.
fn each_stack(report: &Report, limit: usize, mut visit: impl FnMut(&str, u64) -> Result<()>) -> Result<()> {
    let groups = &report.chosen().groups;
    if !report.summary.is_timed() {
        for group in groups.iter().filter(|group| group.calls > 0) {
            let mut path = frame(&group.name);
            if report.view.by() == By::Function {
                path = format!("{};{path}", frame(&report.first(group).label));
            }
            visit(&path, group.calls)?;
        }
        return Ok(());
    }
    let nodes = &report.tree.nodes;
    let kept = report.tree.heaviest(limit);
    let mut below: IndexVec<NodeId, _> = index_vec![0u64; nodes.len()];
    for &(index, total) in &kept {
        below[nodes[index].parent] = below[nodes[index].parent].saturating_add(total);
    }
    let mut path = String::new();
    // Where in `path` the frame at each depth ends.
    let mut ends = vec![0];
    for (index, total) in kept {
        let node = &nodes[index];
        ends.truncate(node.depth);
        path.truncate(ends[node.depth - 1]);
        path += if node.depth > 1 { ";" } else { "" };
        path += &frame(&groups[node.group].name);
        // Other tools compare folded stacks by their names, so those have no marks.
        path += if node.estimated && report.format == Format::Flamegraph { " ~" } else { "" };
        ends.push(path.len());
        if total > below[index] {
            visit(&path, total - below[index])?;
        }
    }
    Ok(())
}

/// The format has no escapes: `;` ends a frame, `# ` opens a comment, and a last word that is a number is a weight.
fn frame(name: &str) -> String {
    let mut name = printable(name.trim()).replace(';', ":");
    let is_weight = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if let Some(space) = name.rfind(' ').filter(|&space| is_weight(&name[space + 1..])) {
        name.replace_range(space..=space, "_");
    }
    if name.starts_with("# ") {
        name.replace_range(1..2, "_");
    }
    if name.is_empty() { "?".to_owned() } else { name }
}
