//! Conditions that fail a CI job. They judge every function, whatever the report shows.

use anyhow::{Result, bail, ensure};

use super::groups::Group;
use super::summary::Summary;
use super::text::{bytes, share_of};
use super::totals::Status;
use crate::model::wording::counted;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// Exit with an error if no function of this label ran
    #[arg(long, value_name = "LABEL")]
    fail_if_unused: Vec<String>,
    /// Exit with an error if any function of this label ran
    #[arg(long, value_name = "LABEL")]
    fail_if_used: Vec<String>,
    /// Under `lines`, exit with an error if a smaller percentage of the lines ran
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_under_lines: Option<f64>,
}

impl Gates {
    pub fn check(&self, summary: &Summary, warnings: &mut Vec<String>) -> Result<()> {
        let mut failures = Vec::new();
        let gates = self.fail_if_unused.iter().map(|label| (label, true));
        for (label, must_run) in gates.chain(self.fail_if_used.iter().map(|label| (label, false))) {
            summary.check_label(label)?;
            failures.extend(judge_label(summary, label, must_run, warnings));
        }
        if let Some(least) = self.fail_under_lines {
            summary.check_has_lines()?;
            let lines = Group::of(summary.source_functions().into_iter().flatten()).lines();
            ensure!(lines.known() > 0, "no line has a known count, so `--fail-under-lines` has nothing to judge");
            if 100.0 * (lines.ran as f64) < least * lines.known() as f64 {
                failures.push(format!("{} ran, which is under {least}%", share_of(lines, "line")));
            } else if 100.0 * (lines.ran as f64) < least * lines.all() as f64 {
                warnings
                    .push(format!("cannot tell whether {least}% of all lines ran: {} did", share_of(lines, "line")));
            }
        }
        if !failures.is_empty() {
            bail!("{}", failures.join("\n       "));
        }
        Ok(())
    }
}

/// Says why the gate fails, if it does.
fn judge_label(summary: &Summary, label: &str, must_run: bool, warnings: &mut Vec<String>) -> Option<String> {
    let of_source = summary.source_functions().into_iter().flatten().filter(|function| function.label == label);
    let symbols = summary.symbols.iter().filter(|function| function.label == label);
    // Source functions know more, but nothing of the runs under other probes.
    let readings = [Vec::from_iter(of_source), symbols.collect()].into_iter().filter(|members| !members.is_empty());
    let readings = readings.take(if summary.has_calls_only { 2 } else { 1 });
    let (group, mut members) =
        readings.map(|members| (Group::of(members.iter().copied()), members)).max_by_key(|(group, _)| group.status)?;
    let mut cannot_tell = |reason: String| {
        warnings.push(format!("cannot tell whether the label `{label}` ran: {reason}"));
        None
    };
    match group.status {
        Status::Ran if !must_run => {
            members.sort_by_key(|function| std::cmp::Reverse(function.calls));
            let most = members.iter().take(group.called.min(3)).map(|function| {
                let mark = if function.estimated { "~" } else { "" };
                format!("`{}` ({mark}{})", function.name, function.calls.unwrap_or(0))
            });
            let called = counted(group.called, "function");
            Some(format!("the label `{label}` was used: {called} ran, most often {}", Vec::from_iter(most).join(", ")))
        }
        Status::NeverRan if must_run => {
            let functions = counted(group.functions, "function");
            Some(format!("the label `{label}` is unused: {functions} ({}) never ran", bytes(group.size)))
        }
        Status::NeverCalled => {
            cannot_tell("it was never called, but it was also inlined; `--probe lines` counts those copies".to_owned())
        }
        Status::Unknown => cannot_tell(format!("it has {} with no count", counted(group.skipped, "function"))),
        Status::Ran | Status::NeverRan => None,
    }
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}
