//! The tables of who called whom: the call tree, callers and callees, and the slowest calls.

use std::collections::HashSet;
use std::io;

use anstyle::Style;

use super::{OVERVIEW_ROWS, Printer};
use crate::analyse::report::By;
use crate::analyse::report::groups::GroupId;
use crate::analyse::report::neighbours::{Edge, Neighbourhood, Neighbours, Side};
use crate::analyse::report::slowest::SlowCall;
use crate::analyse::report::text::{Column, FAINT, HEADING, Row, Table, duration, percent};
use crate::analyse::report::times::Mark;
use crate::analyse::report::tree::{CallTree, NodeId};

/// The most callers that are named above a slow call.
const CALLERS_NAMED: usize = 8;

impl Printer<'_> {
    /// The percentages are of `whole_ns`.
    pub(super) fn tree(&mut self, tree: &CallTree, whole_ns: u64, limit: usize) -> io::Result<()> {
        let report = self.report;
        let row = |(index, total_ns): (NodeId, u64)| {
            let node = &tree.nodes[index];
            let group = &report.chosen().groups[node.group];
            let total = Mark::new(false, node.estimated).on(total_ns);
            let own = Mark::new(false, node.estimated || node.callees_estimated).on(node.self_ns);
            let calls = self.calls(Some(node.calls), node.calls_estimated);
            let recursive = node.recursive && report.view.by() == By::Function;
            Row {
                cells: vec![total.to_string(), own.to_string(), calls, percent(total_ns, whole_ns)],
                indent: 2 * (node.depth - 1),
                name: group.name.clone(),
                remarks: group.poll_remark().into_iter().chain(recursive.then(|| "recursive".to_owned())).collect(),
                ..Row::default()
            }
        };
        let rows = tree.heaviest(limit).into_iter().map(row).collect();
        let columns =
            vec![Column::figure("total"), Column::figure("self"), Column::figure("calls"), Column::detail("total%")];
        self.section(None, &Table { columns, name_heading: "call tree", rows }, tree.nodes.len() - 1)
    }

    pub(super) fn neighbours(&mut self, neighbours: &Neighbours) -> io::Result<()> {
        let limit = self.report.view.limit().unwrap_or(OVERVIEW_ROWS);
        for side in Side::BOTH {
            let mut all = self.report.neighbours_on(side);
            // A pattern may match many functions that never ran.
            let has_run = |it: &Neighbourhood| neighbours.grouping.groups[it.subject].called > 0;
            if all.iter().any(has_run) {
                all.retain(has_run);
            }
            for neighbourhood in all.iter().take(limit) {
                self.neighbourhood(neighbours, side, neighbourhood, limit)?;
            }
            if all.len() > limit {
                writeln!(self.out)?;
                self.more(all.len() - limit)?;
            }
        }
        Ok(())
    }

    fn neighbourhood(&mut self, of: &Neighbours, side: Side, found: &Neighbourhood, limit: usize) -> io::Result<()> {
        let subject = &of.grouping.groups[found.subject];
        let calls = self.calls(subject.known_calls(), false);
        let plural = if subject.calls == 1 { "" } else { "s" };
        let heading = if side == Side::Callers { "Callers" } else { "Callees" };
        let mut title = format!("{heading} of `{}`: {calls} {}{plural}", subject.name, subject.call_noun());
        if let Some([total, own]) = subject.times().filter(|_| subject.called > 0) {
            title += &format!(", {total} in total, {own} in its own code");
        }
        if found.edges.is_empty() {
            writeln!(self.out)?;
            self.screen.paragraph(self.out, HEADING, &title)?;
            return self.screen.paragraph(self.out, FAINT, &format!("No {} to show.", side.noun()));
        }
        let mut seen = HashSet::new();
        let names = found.edges.iter().filter_map(|&(other, _)| Some(&of.grouping.groups[other?].name));
        let shared: HashSet<_> = names.filter(|name| !seen.insert(*name)).collect();
        let row = |&(other, edge): &(Option<GroupId>, Edge)| {
            let other = other.map(|other| &of.grouping.groups[other]);
            let callee = other.filter(|_| side == Side::Callees).unwrap_or(subject);
            let is_partial = callee.is_partly_timed();
            let bound = if callee.time.calls < callee.calls { Mark::AtLeast.sign() } else { "" };
            let cells = vec![
                format!("{bound}{}", self.calls(Some(edge.calls), edge.calls_estimated)),
                Mark::new(is_partial, edge.estimated).on(edge.total_ns).to_string(),
                percent(edge.total_ns, subject.total_ns),
            ];
            let is_recursive = other.is_some_and(|other| other.first == subject.first);
            let id = other.filter(|other| shared.contains(&other.name)).and_then(|other| self.report.first(other).id);
            let remarks =
                other.and_then(|other| other.poll_remark()).into_iter().chain(id.map(|id| format!("#{}", id.0)));
            Row {
                cells,
                name: other.map_or("(no instrumented caller)", |other| &other.name).to_owned(),
                remarks: remarks.chain(is_recursive.then(|| "recursive".to_owned())).collect(),
                ..Row::default()
            }
        };
        let rows = found.edges.iter().take(limit).map(row).collect();
        let columns = vec![Column::figure("calls"), Column::figure("total"), Column::detail("share")];
        self.section(Some(&title), &Table { columns, name_heading: side.noun(), rows }, found.edges.len())
    }

    pub(super) fn slowest(&mut self) -> io::Result<()> {
        let report = self.report;
        if report.slowest.is_empty() {
            writeln!(self.out)?;
            self.screen.paragraph(self.out, HEADING, "The trace holds no call of these functions.")?;
        }
        for (rank, SlowCall { row, thread, start_ns, length, callers, tree, .. }) in (1..).zip(&report.slowest) {
            let (name, thread) = (&report.subject[*row].name, &report.threads[*thread]);
            let thread = format!(
                "thread {}{}",
                thread.id,
                thread.own_name().map(|name| format!(" (`{name}`)")).unwrap_or_default()
            );
            let title =
                format!("Call {rank}: {length} in `{name}`, {} into the trace, on {thread}", duration(*start_ns));
            writeln!(self.out)?;
            self.screen.paragraph(self.out, HEADING, &title)?;
            let mut callers = Vec::from_iter(callers.iter().rev().map(|&row| &report.subject[row].name));
            callers.dedup();
            if !callers.is_empty() {
                let named = Vec::from_iter(callers.iter().take(CALLERS_NAMED).map(|name| format!("`{name}`")));
                let rest = if callers.len() > CALLERS_NAMED { " ← …" } else { "" };
                self.screen.paragraph(self.out, Style::new(), &format!("Called by {}{rest}", named.join(" ← ")))?;
            }
            self.tree(tree, length.ns, if report.view.all { usize::MAX } else { OVERVIEW_ROWS })?;
        }
        Ok(())
    }
}
