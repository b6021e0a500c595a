//! What a reader must know of a report's times: what was dropped or estimated, and what the probes cost.

use std::cmp::Reverse;

use super::groups::Group;
use super::text::{bytes, duration, percent};
use super::times::{Mark, Missing};
use super::{Report, timing, tree};
use crate::formats::profile::layout::Dropped;
use crate::model::wording::counted;

const UNSEEN_ENDS: &str = "Some calls ended in code without probes, after a tail \
    call or by unwinding. The rest of their time is shown in their callers, unless a profile was cut short.";
const EARLIER_TIME: &str = "A wait that was under way when the window began is in it whole.";
const SEVERAL_TREES: &str = "Each instrumented file is timed by itself. If one calls another, that time and its thread \
    count in both.";
const LOST_MAXIMUM: &str = "A maximum is exact only if no call before the window took as long.";
const PRUNED: &str = "The program had more call paths than the probe keeps, so some calls are placed under fewer \
    callers than they had. The tree and total times lack those callers.";
const FILTERED_TREE: &str = "The tree has only the functions that pass the filter. `--callers` and `--callees` show the \
    neighbours of a function.";
const BIASED: &str = "A function with calls that have no events has no percentiles, since those calls may have been \
    short or long.";
/// Introduces [`Report::exclude_line`].
pub const EXCLUDE_ADVICE: &str = "These tiny hot functions cost about as much to time as to run. `--probe time` \
    times only a sample of their calls. To leave them out of a trace, add this to your configuration:";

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
        if !self.summary.is_all_traced() {
            return Vec::new();
        }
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
        if !self.summary.is_timed() || !self.whole.is_partly_timed() {
            return None;
        }
        if let Some(note) = self.left_out_by_choice() {
            return Some(note);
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
            format!(
                "The trace reached its limit of {limit}: `--probe time` has none. Or raise `trace-limit`, set \
                 `trace-keep` or `trace-min`, or select fewer functions."
            )
        } else if self.summary.traces.iter().any(|traced| traced.damage.get().is_some()) {
            "A trace is damaged.".to_owned()
        } else if traces().any(|trace| trace.cut_short) {
            "The trace is cut short.".to_owned()
        } else if traces().any(|trace| trace.header.events_dropped != 0) {
            "The program could not record them, as happens when signal handlers interrupt probe after probe.".to_owned()
        } else if self.summary.timed.is_some() && !self.summary.has_untimed_profiles() {
            "The probe had no room for them, or they ran in a signal handler that interrupted it.".to_owned()
        } else {
            "They are from profiles without times, or were under way as the program ended.".to_owned()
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
        if self.summary.timed.as_ref().is_some_and(|timed| timed.timings().pruned) {
            return Some(PRUNED.to_owned());
        }
        self.tree.pruned.then(|| {
            format!(
                "The call tree holds {} paths, up to {} calls deep. The time of further paths is shown in their \
                 callers; each function's own times are exact.",
                tree::MAX_NODES,
                tree::MAX_DEPTH
            )
        })
    }

    pub(super) fn resolution_ns(&self) -> u64 {
        timing::precision(self.summary, &self.threads).resolution_ns
    }

    /// Says which calls the traces were told to leave out, if no others are missing.
    fn left_out_by_choice(&self) -> Option<String> {
        let (summary, calls, kept) = (self.summary, self.whole.calls, self.whole.time.calls);
        let has_wrapped = summary.traces.iter().any(|traced| traced.trace.has_wrapped());
        let which = match (has_wrapped, summary.min_ns()) {
            _ if !summary.is_all_traced() || summary.traces.iter().any(|it| it.has_lost_events()) => return None,
            (false, 0) => return None,
            (true, 0) => "its latest calls".to_owned(),
            (false, min_ns) => format!("the calls of {} or more", duration(min_ns)),
            (true, min_ns) => format!("its latest calls of {} or more", duration(min_ns)),
        };
        let short = if summary.min_ns() > 0 { " A shorter call's time is in its caller's self time." } else { "" };
        Some(format!(
            "The trace keeps only {which}: {kept} of {calls} ({}). Times and the call tree cover those; call counts are \
             exact.{short}",
            percent(kept, calls)
        ))
    }

    /// Says that the `time` probe timed only a sample of some calls.
    pub(super) fn sampling_note(&self) -> Option<String> {
        let sampled = self.functions.groups.iter().filter(|group| group.time.is_estimated()).count();
        let is_coarse = timing::precision(self.summary, &self.threads).resolution_ns > 0;
        let unproven =
            if is_coarse { " What the coarse clock cannot prove of their time stays in their callers." } else { "" };
        (sampled > 0).then(|| {
            format!(
                "The times of {} are estimates, scaled up from a sample of the calls, as is the self time of any caller. \
                 Each function's count of calls is exact.{unproven}",
                counted(sampled, "tiny hot function")
            )
        })
    }

    pub(super) fn overhead_note(&self) -> Option<String> {
        let overhead_ns = self.summary.timed.as_ref()?.timings().overhead_ns;
        let share = percent(overhead_ns, self.whole.time.self_ns.saturating_add(overhead_ns));
        Some(format!(
            "The probes' own cost was {}, {share} of the time measured, and is taken out of the times.",
            duration(overhead_ns)
        ))
    }

    /// Explains the marks that some figure has.
    fn legend(&self) -> Option<String> {
        let figures = self
            .functions
            .groups
            .iter()
            .flat_map(|group| group.percentiles.into_iter().flatten().chain(group.times().into_iter().flatten()));
        let mut is_used = [false; 4];
        figures.for_each(|figure| is_used[figure.mark as usize] = true);
        let meanings =
            [(Mark::Estimate, "an estimate"), (Mark::AtLeast, "a lower bound"), (Mark::AtMost, "an upper bound")];
        let used = meanings.into_iter().filter(|&(mark, _)| is_used[mark as usize]);
        let used = Vec::from_iter(used.map(|(mark, meaning)| format!("`{}` marks {meaning}", mark.sign())));
        (!used.is_empty()).then(|| format!("{}.", used.join(", ")))
    }

    pub(super) fn time_notes(&self) -> Vec<String> {
        let groups = || self.functions.groups.iter();
        let has_unseen_ends =
            self.summary.is_timed() && !self.whole.is_partly_timed() && groups().any(Group::is_partly_timed);
        let lacks_maximum = |group: &Group| group.lengths.max_ns.is_none() && group.lengths.calls() > 0;
        let has_lost_maximum = self.summary.window.is_some() && groups().any(lacks_maximum);
        let precision = timing::precision(self.summary, &self.threads);
        let coarse = (precision.resolution_ns > 0).then(|| {
            format!(
                "The clock moves in steps of {}. Sums over many calls hold, but a short call's length is rough or unknown.",
                duration(precision.resolution_ns)
            )
        });
        let biased = precision.missing == Missing::Unknown && self.whole.is_partly_timed();
        let cost = self.probe_cost_ns().map(|cost| {
            // Under `trace-min` a call that leaves no events is timed all the same.
            let is_probed =
                self.summary.traces.iter().all(|it| it.has_every_long_call()) && self.summary.is_all_traced();
            let calls = if is_probed { self.whole.calls } else { self.whole.time.calls };
            let overhead = duration((cost * calls as f64) as u64);
            format!("The probe's measured cost is {cost:.1} ns a call, {overhead} in all, which the times include.")
        });
        let has_earlier_time = self.summary.traces.iter().any(|traced| traced.after_ticks.is_some())
            || self.summary.timed.as_ref().is_some_and(|timed| timed.has_earlier_time);
        let notes = [
            self.view.filters_tree().then(|| FILTERED_TREE.to_owned()),
            self.legend(),
            self.sampling_note(),
            has_unseen_ends.then(|| UNSEEN_ENDS.to_owned()),
            (self.summary.timed.is_some() && self.summary.modules.len() > 1).then(|| SEVERAL_TREES.to_owned()),
            has_earlier_time.then(|| EARLIER_TIME.to_owned()),
            has_lost_maximum.then(|| LOST_MAXIMUM.to_owned()),
            biased.then(|| BIASED.to_owned()),
            coarse,
            self.pruned_paths(),
            self.overhead_note(),
            cost,
        ];
        notes.into_iter().flatten().collect()
    }
}
