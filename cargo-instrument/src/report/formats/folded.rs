//! Folded stacks, and the flame graph that inferno draws from them. A trace gives each call path's self time in
//! nanoseconds. Counts have no paths, so they give each function's calls below its label.

use std::io::Write;

use anyhow::{Result, ensure};
use inferno::flamegraph;

use crate::report::text::printable;
use crate::report::{By, Report};

/// More frames than a screen has room to tell apart.
const DRAWN_FRAMES: usize = 20_000;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    write_stacks(report, usize::MAX, out)
}

pub fn write_flame_graph(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut stacks = Vec::new();
    write_stacks(report, DRAWN_FRAMES, &mut stacks)?;
    ensure!(!stacks.is_empty(), "there is nothing to draw: no call was recorded");
    let mut options = flamegraph::Options::default();
    options.title = printable(&report.summary.title()).into();
    options.count_name = if report.summary.is_traced() { "ns" } else { "calls" }.to_owned();
    options.deterministic = true;
    Ok(flamegraph::from_lines(&mut options, String::from_utf8(stacks)?.lines(), out)?)
}

/// Writes the `limit` heaviest paths. The time of the others goes to their callers.
fn write_stacks(report: &Report, limit: usize, out: &mut dyn Write) -> Result<()> {
    let groups = &report.chosen().groups;
    if !report.summary.is_traced() {
        for group in groups.iter().filter(|group| group.calls > 0) {
            if report.view.by() == By::Function {
                write!(out, "{};", frame(&report.summary.row(group.first).function.label))?;
            }
            writeln!(out, "{} {}", frame(&group.name), group.calls)?;
        }
        return Ok(());
    }
    let nodes = &report.tree.nodes;
    let kept = report.tree.heaviest(limit);
    let mut below = vec![0u64; nodes.len()];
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
        ends.push(path.len());
        if total > below[index] {
            writeln!(out, "{path} {}", total - below[index])?;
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
