//! What a reader must know before acting on a report: what is not counted, what a trace dropped, and what it cost.

use std::cmp::Reverse;

use super::groups::Group;
use super::text::{Screen, bytes, duration, percent, printable, rate, share_of};
use super::{Report, tree};
use crate::formats::profile::layout::Dropped;
use crate::model::wording::counted;

const INLINING: &str = "A call is an entry to a function's own code: copies that the compiler inlined elsewhere \
    are not counted, and identical functions that it merged count as one.";
const OPTIMISED: &str = "Functions include their inlined copies and generic instances. Code of which the optimiser left \
    no instruction is not counted, and identical functions that it merged count under one name.";
const ESTIMATES: &str =
    "Calls marked `~` are estimates, from how often the first instruction of each inlined copy ran.";
const UNSEEN_ENDS: &str = "A time marked ≥ is a lower bound: some calls ended in code without probes, after a tail \
    call or by unwinding. The rest of their time is shown in their callers.";
/// Introduces [`Report::exclude_line`].
pub const EXCLUDE_ADVICE: &str = "These tiny hot functions cost about as much to time as to run. To leave them out, add \
    this to your configuration:";

/// A function is worth excluding if it is both hot and tiny. A hot one has this many calls, and a hundredth of all.
const HOT_CALLS: u64 = 1_000;
/// A tiny function's mean call is shorter than this many times the probe's cost, or than [`TINY_NS`].
const TINY_PROBES: f64 = 4.0;
const TINY_NS: f64 = 100.0;

impl Report<'_> {
    /// The mean of what the probes measured themselves to add to a call.
    pub(super) fn probe_cost_ns(&self) -> Option<f64> {
        let costs = self.summary.traces.iter().map(|traced| traced.trace.header.probe_cost_ps);
        let costs: Vec<f64> = costs.filter(|&cost| cost > 0).map(|cost| cost as f64 / 1000.0).collect();
        (!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64)
    }

    /// The names of the tiny hot functions, the most called first.
    pub(super) fn worth_excluding(&self) -> Vec<&str> {
        let tiny_ns = TINY_NS.max(TINY_PROBES * self.probe_cost_ns().unwrap_or(0.0));
        let hot = HOT_CALLS.max(self.whole.calls / 100);
        let is_tiny = |group: &&Group| (group.total_ns as f64) < tiny_ns * group.time.calls as f64;
        let mut tiny: Vec<_> =
            self.functions.groups.iter().filter(|group| group.calls >= hot).filter(is_tiny).collect();
        tiny.sort_by_key(|group| Reverse(group.calls));
        let names: indexmap::IndexSet<&str> = tiny.iter().map(|group| group.name.as_str()).collect();
        names.into_iter().take(10).collect()
    }

    /// A line of configuration that excludes [`Self::worth_excluding`].
    pub(super) fn exclude_line(&self) -> Option<String> {
        // A JSON string is a TOML basic string, which stays on one line whatever it holds.
        let names: Vec<_> = self.worth_excluding().iter().map(|&name| serde_json::json!(name).to_string()).collect();
        (!names.is_empty()).then(|| format!("exclude = [{}]", names.join(", ")))
    }

    /// Says which calls have no events, and why.
    pub(super) fn dropped_detail(&self) -> Option<String> {
        let (calls, timed_calls) = (self.whole.calls, self.whole.time.calls);
        if !self.summary.is_traced() || !self.whole.is_partly_timed() {
            return None;
        }
        let traces = || self.summary.traces.iter().map(|traced| &traced.trace);
        let full =
            traces().map(|trace| &trace.header).find(|h| h.events_dropped != 0 && h.chunks_taken >= h.chunk_limit);
        let stopped_by = |cause: Dropped| traces().any(|trace| trace.header.events_dropped == cause as u64);
        let cause = if stopped_by(Dropped::NoAccess) {
            "The program could not reopen its profile to grow it, as after it drops privileges, enters a sandbox or \
             runs out of descriptors."
                .to_owned()
        } else if stopped_by(Dropped::NoSpace) {
            "There was no space left for the profile.".to_owned()
        } else if stopped_by(Dropped::NoMemory) {
            "The program had no memory or address space left for them.".to_owned()
        } else if let Some(header) = full {
            let limit = bytes(header.chunk_limit.saturating_mul(header.chunk_size));
            format!("The trace reached its limit of {limit}: raise `trace-limit`, or select fewer functions.")
        } else if self.summary.traces.iter().any(|traced| traced.damage.get().is_some()) {
            "A trace is damaged.".to_owned()
        } else if traces().any(|trace| trace.cut_short) {
            "The trace is cut short.".to_owned()
        } else if traces().any(|trace| trace.header.events_dropped != 0) {
            "The program could not record them, as happens when signal handlers interrupt probe after probe.".to_owned()
        } else {
            "They are from profiles without a trace, or were under way as the program ended.".to_owned()
        };
        let lost = match calls.saturating_sub(timed_calls) {
            0 => "The end of some calls".to_owned(),
            dropped => format!("The timing of {dropped} of {calls} calls ({})", percent(dropped, calls)),
        };
        Some(format!(
            "{lost} was dropped, so times and the call tree cover only the rest; call counts are exact. {cause}"
        ))
    }

    pub(super) fn pruned_paths(&self) -> Option<String> {
        self.tree.pruned.then(|| {
            format!(
                "The call tree holds {} paths, up to {} calls deep. The time of further paths is shown in their \
                 callers; each function's own times are exact.",
                tree::MAX_NODES,
                tree::MAX_DEPTH
            )
        })
    }

    /// Such as `7 of 8 functions ran, 89 calls`.
    pub(super) fn totals(&self, screen: Screen) -> String {
        let whole = &self.whole;
        if self.is_of_source() {
            let functions = counted(whole.functions, "source function");
            return format!("{} of {functions} ran, and {}", whole.called, share_of(whole.lines(), "line"));
        }
        let calls = if whole.calls == 1 { "call" } else { "calls" };
        let functions = counted(whole.functions, "function");
        let mut totals = format!("{} of {functions} ran, {} {calls}", whole.called, screen.count(whole.calls));
        if self.knows_bytes() {
            totals += &format!(", {} of the bytes", rate(whole.bytes));
        }
        totals
    }

    /// Whether it knows which bytes of a function ran, and not only whether any did.
    pub(super) fn knows_bytes(&self) -> bool {
        self.is_of_source() || self.summary.coverage.is_some() && !self.summary.has_calls_only
    }

    pub(super) fn calls_only_note(&self) -> Option<String> {
        (self.is_of_source() && self.summary.has_calls_only).then(|| {
            "Some profiles are not of `lines`, and source functions and lines leave them out. `--by symbol` has the \
             calls of all."
                .to_owned()
        })
    }

    /// What a coverage file cannot hold.
    pub(super) fn omissions(&self) -> Vec<String> {
        let (foreign, own): (Vec<_>, Vec<_>) = self.covered_files().into_iter().partition(|it| it.file.is_foreign());
        let unknown: u64 = own.iter().map(|file| file.line_share().unknown).sum();
        let foreign = foreign.first().map(|first| {
            let files = counted(foreign.len(), "file");
            format!(
                "left out {files} outside the project and not on this machine, such as `{}`",
                printable(&first.file.path)
            )
        });
        let unknown =
            (unknown > 0).then(|| format!("left out {} whose count is unknown", counted(unknown as usize, "line")));
        foreign.into_iter().chain(unknown).collect()
    }

    /// What a count means, and what "never ran" is worth.
    fn meaning(&self) -> Vec<String> {
        if self.is_of_source() {
            let estimates = self.shown.estimated.then_some(ESTIMATES);
            return [OPTIMISED].into_iter().chain(estimates).map(str::to_owned).collect();
        }
        let unused = || self.functions.members().map(|id| &self.subject[id]).filter(|it| it.status.is_unused());
        let blind = unused().filter(|function| function.file.is_none()).count();
        let advice = match &self.summary.coverage {
            None => "`--probe lines` sees through inlining.",
            Some(_) if self.summary.source_functions().is_some() => "Source functions include their inlined copies.",
            Some(_) => "With debug information, this report would show source functions and lines.",
        };
        let doubt = match (blind, unused().count()) {
            (0, _) => unused().any(|function| function.inlined).then(|| advice.to_owned()),
            (blind, all) => {
                let which =
                    if blind == all { "a function".to_owned() } else { format!("{blind} of the {all} functions") };
                Some(format!(
                    "Without DWARF, this report cannot tell whether {which} that never ran did run as inlined copies. {advice}"
                ))
            }
        };
        [INLINING.to_owned()].into_iter().chain(doubt).collect()
    }

    pub(super) fn filter_note(&self) -> Option<String> {
        let (Group { functions, size, .. }, filters) = (&self.shown, self.view.filters()?);
        Some(format!("Filtered by `{filters}` to {} ({}).", counted(*functions, "function"), bytes(*size)))
    }

    /// What changes the meaning of every figure, and so comes before them.
    pub(super) fn caveats(&self) -> Vec<String> {
        let unread = (self.summary.unread > 0).then(|| {
            let profiles = counted(self.summary.unread, "profile");
            format!("{profiles} could not be read, so more may have run than this report shows.")
        });
        self.dropped_detail().into_iter().chain(unread).chain(self.calls_only_note()).collect()
    }

    /// Every sentence about the report, for a format that keeps them in one place.
    pub(super) fn all_notes(&self) -> Vec<String> {
        [self.caveats(), Vec::from_iter(self.filter_note()), self.notes()].concat()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.meaning();
        if self.whole.skipped > 0 {
            let skipped = counted(self.whole.skipped, "function");
            let kind = if self.is_of_source() { "Unknown" } else { "Skipped" };
            notes.push(format!("{kind}, and so neither counted nor reported as unused: {skipped}."));
        }
        if self.summary.is_traced()
            && !self.whole.is_partly_timed()
            && self.functions.groups.iter().any(Group::is_partly_timed)
        {
            notes.push(UNSEEN_ENDS.to_owned());
        }
        notes.extend(self.pruned_paths());
        if let Some(cost) = self.probe_cost_ns() {
            let overhead = duration((cost * self.whole.time.calls as f64) as u64);
            notes.push(format!(
                "The probe's measured cost is {cost:.1} ns a call, {overhead} in all, which the times include."
            ));
        }
        notes
    }
}
