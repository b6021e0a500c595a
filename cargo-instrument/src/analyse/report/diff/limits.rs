//! Gates on a comparison, which fail a CI job when calls or time grew too much. They judge the rows that pass the filters.

use anyhow::{Result, bail, ensure};

use super::{Change, Diff, Figures};
use crate::analyse::report::Report;
use crate::analyse::report::text::{duration, printable};

/// Short times vary from run to run by any percentage. So a growth counts only if it is at least this long, and at
/// least this part of the old run's time.
const LEAST_GROWTH_NS: u64 = 1_000_000;
const LEAST_SHARE: f64 = 0.01;

const ROWS_NAMED: usize = 10;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Limits {
    /// With --diff, exit with an error if the calls of a row, or of all rows, grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth, requires = "diff")]
    fail_if_calls_grow: Option<f64>,
    /// With --diff, exit with an error if the time of a row, or of all rows, grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth, requires = "diff")]
    fail_if_slower: Option<f64>,
}

/// One thing that a gate compares.
struct Measure {
    noun: &'static str,
    is_time: bool,
    percent: f64,
    least_growth: u64,
    /// A row is at fault by the first of these that grew too much.
    figures: &'static [NamedFigure],
    /// The sum of the first figure over the rows, in the old run and in the new.
    totals: [u64; 2],
    show: fn(u64) -> String,
}

type NamedFigure = (&'static str, fn(Figures) -> Option<u64>);

impl Limits {
    pub fn check(&self, old: &Report, new: &Report, warnings: &mut Vec<String>) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        ensure!(
            old.shown.functions > 0 || new.shown.functions > 0,
            "no row passes the filters, so the gates have nothing to judge"
        );
        let diff = Diff::new(old, new);
        let calls = self.fail_if_calls_grow.map(|percent| Measure {
            noun: "calls",
            is_time: false,
            percent,
            least_growth: 1,
            figures: &[("calls", |side| side.calls)],
            totals: [old.shown.calls, new.shown.calls],
            show: |calls| calls.to_string(),
        });
        ensure!(
            diff.timed || self.fail_if_slower.is_none(),
            "`--fail-if-slower` needs times, and one of the runs has only counts: record both with `--probe time`"
        );
        let time = self.fail_if_slower.map(|percent| Measure {
            noun: "time",
            is_time: true,
            percent,
            least_growth: LEAST_GROWTH_NS.max((old.shown.time.self_ns as f64 * LEAST_SHARE) as u64),
            figures: &[("self", Figures::self_ns), ("total", |side| side.times?.total_ns)],
            totals: [old.shown.time.self_ns, new.shown.time.self_ns],
            show: duration,
        });
        let failures = Vec::from_iter(calls.iter().chain(&time).flat_map(|measure| measure.judge(&diff, warnings)));
        if !diff.uncounted.is_empty() {
            warnings.push(listed("these rows have no counts, and are not judged", diff.uncounted.iter().map(name)));
        }
        if !failures.is_empty() {
            bail!("{}", failures.join("\n"));
        }
        Ok(())
    }
}

impl Measure {
    fn judge(&self, diff: &Diff, warnings: &mut Vec<String>) -> Vec<String> {
        let Self { noun, percent, .. } = self;
        let (mut grown, mut added, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for change in
            [&diff.changed, &diff.newly_ran, &diff.no_longer_runs, &diff.unknown, &diff.steady].into_iter().flatten()
        {
            let known = |&(label, figure): &(&'static str, _)| {
                change.both(figure).into_iter().collect::<Option<Vec<_>>>().map(|it| (label, [it[0], it[1]]))
            };
            let Some(figures) = self.figures.iter().map(known).collect::<Option<Vec<_>>>() else {
                unknown.push(name(change));
                continue;
            };
            let Some(rank) = figures.iter().position(|&(_, both)| self.is_exceeded(both)) else { continue };
            let (label, [old, new]) = figures[rank];
            let mark = if change.is_estimated() && self.is_time == diff.timed { ", estimated" } else { "" };
            let line = format!("{}: {label} {}{mark}", name(change), self.growth([old, new]));
            // Most changes add or rename a function, so a new row is judged only as a part of the sum.
            let list = if change.old.is_some() { &mut grown } else { &mut added };
            list.push((rank, std::cmp::Reverse(new - old), line));
        }
        let [mut grown, added] = [grown, added].map(|mut rows| {
            rows.sort();
            Vec::from_iter(rows.into_iter().map(|(.., line)| line))
        });
        if self.is_exceeded(self.totals) && unknown.is_empty() {
            grown.insert(0, format!("all rows together: {}", self.growth(self.totals)));
            grown.extend(added.into_iter().map(|line| line + ", not in the old profile"));
        } else if !added.is_empty() {
            warnings.push(listed(&format!("these rows are new, and only the sum of all {noun} judges them"), added));
        }
        let grown = (!grown.is_empty()).then(|| listed(&format!("{noun} grew by more than {percent}%"), grown));
        let unknown = (!unknown.is_empty()).then(|| {
            listed(&format!("cannot tell whether {noun} grew, as one run did not record these rows in full"), unknown)
                + "\n  = help: `--hide` leaves a row out"
        });
        grown.into_iter().chain(unknown).collect()
    }

    fn is_exceeded(&self, [old, new]: [u64; 2]) -> bool {
        let growth = new.saturating_sub(old);
        growth >= self.least_growth && 100.0 * growth as f64 > self.percent * old as f64
    }

    fn growth(&self, [old, new]: [u64; 2]) -> String {
        let percent =
            if old == 0 { String::new() } else { format!(" (+{:.1}%)", 100.0 * (new - old) as f64 / old as f64) };
        format!("{} to {}{percent}", (self.show)(old), (self.show)(new))
    }
}

fn name(change: &Change) -> String {
    format!("`{}`", printable(change.name))
}

fn listed(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let mut lines = lines.into_iter();
    let named = String::from_iter(lines.by_ref().take(ROWS_NAMED).map(|line| format!("\n  = {line}")));
    match lines.count() {
        0 => format!("{heading}{named}"),
        more => format!("{heading}{named}\n  = and {more} more"),
    }
}

fn parse_growth(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("expected a number from 0 up")
}
