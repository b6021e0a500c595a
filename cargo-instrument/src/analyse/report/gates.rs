//! Conditions on labels that fail a CI job. They judge every function of a label, whatever the report shows.

use anyhow::{Result, bail};

use super::groups::{Grouping, Sort};
use super::summary::Summary;
use super::text::bytes;
use crate::model::wording::counted;

#[derive(clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// Exit with an error if no function of this label ran
    #[arg(long, value_name = "LABEL")]
    fail_if_unused: Vec<String>,
    /// Exit with an error if any function of this label ran
    #[arg(long, value_name = "LABEL")]
    fail_if_used: Vec<String>,
}

impl Gates {
    pub fn check(&self, summary: &Summary, warnings: &mut Vec<String>) -> Result<()> {
        let mut failures = Vec::new();
        let gates = self.fail_if_unused.iter().map(|label| (label, true));
        for (label, must_run) in gates.chain(self.fail_if_used.iter().map(|label| (label, false))) {
            summary.check_label(label)?;
            let members = summary.rows().map(|row| row.function.label == *label).collect();
            let functions = Grouping::each(summary, &members);
            let group = functions.sum(summary);
            if group.called > 0 && !must_run {
                let ran = functions.sorted(Sort::Calls).into_iter().take(group.called.min(3));
                let ran: Vec<_> = ran.map(|function| format!("`{}` ({})", function.name, function.calls)).collect();
                let called = counted(group.called, "function");
                failures.push(format!("the label `{label}` was used: {called} ran, most often {}", ran.join(", ")));
            } else if group.is_unused() && must_run {
                let functions = counted(group.functions, "function");
                failures.push(format!("the label `{label}` is unused: {functions} ({}) never ran", bytes(group.size)));
            } else if group.called == 0 && group.skipped > 0 {
                let skipped = counted(group.skipped, "skipped function");
                warnings.push(format!("cannot tell whether the label `{label}` ran: it has {skipped}"));
            }
        }
        if !failures.is_empty() {
            bail!("{}", failures.join("\n       "));
        }
        Ok(())
    }
}
