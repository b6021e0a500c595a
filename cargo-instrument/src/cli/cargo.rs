//! The steps that the cargo commands share, with what they print.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::{report, shell, summary};
use crate::build::cargo::{self, CargoBuild, Console, Execution, Finished, Freshness, Goal, Update, Verbosity};
use crate::build::child;
use crate::instrument::config;
use crate::io::files::{self, relative};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "build-flags")]
pub struct Flags {
    #[command(flatten)]
    pub config: config::Flags,
    #[command(flatten)]
    pub cargo: cargo::Flags,
}

impl Flags {
    /// Has cargo build.
    pub fn build(&self, goal: Goal) -> Result<CargoBuild> {
        let shell::Options { quiet, verbose, color } = shell::options();
        let mut flags = self.cargo.clone();
        flags.verbosity = Verbosity { quiet, verbose, color };
        let mut console = Console { listener: &shell::show, stdout: &mut std::io::stdout() };
        CargoBuild::new(goal, &flags, &self.config, &mut console).inspect_err(|_| self.finish_messages(false))
    }

    /// Has cargo build, and brings the outputs up to date.
    pub fn rewrite(&self, goal: Goal) -> Result<CargoBuild> {
        let build = self.build(goal)?;
        let result = self.update_outputs(&build);
        self.finish_messages(result.is_ok());
        result.map(|()| build)
    }

    /// Builds, rewrites, runs and reports. Ends as the first program that failed did, and else as the report does.
    pub fn run(&self, goal: Goal, args: &[OsString], keep_going: bool, report: report::AfterRun) -> Result<ExitCode> {
        report.check()?;
        let build = self.rewrite(goal)?;
        let writes_profiles = build.writes_profiles;
        let execution = Execution::prepare(build, args, keep_going, &shell::show)?;
        let _interrupts = files::leave_interrupts_to_child();
        let Finished { folder, ran_anything, failures } = execution.run(&shell::show)?;
        let folder = relative(&folder.path);
        let is_due = writes_profiles && ran_anything;
        let is_short = is_due && !report.is_asked_for() && !shell::options().quiet;
        let code = report.finish(&[folder.to_owned()], None, is_due);
        if is_short && self.cargo.moves_target_folder() {
            shell::note(format_args!("give `report` this run's folder, `{}`", folder.display()));
        }
        for (line, status) in failures.iter().filter(|_| goal != Goal::Run) {
            let what = if goal == Goal::Bench { "bench" } else { "test" };
            shell::error(&anyhow::anyhow!("{what} failed: `{line}` ({status})"));
        }
        Ok(failures.first().map_or(code, |&(_, status)| child::exit_as(status)))
    }

    fn update_outputs(&self, build: &CargoBuild) -> Result<()> {
        let mut updates = Vec::new();
        for freshness in build.freshness() {
            let update = match freshness? {
                Freshness::Fresh(update) => {
                    shell::status("Fresh", relative(update.output()).display());
                    update
                }
                Freshness::Stale(stale) => {
                    shell::status("Rewriting", relative(stale.job.input).display());
                    let _progress = shell::progress("Rewriting", files::name_of(stale.job.input), None);
                    stale.rewrite()?
                }
            };
            summary::print_warnings(update.summary());
            updates.push(update);
        }
        let strict = build.jobs().any(|job| job.config.strict);
        summary::review(&Vec::from_iter(updates.iter().map(Update::summary)), strict)?;
        cargo::commit(&mut updates, &shell::show)?;
        for update in &updates {
            if !update.fresh {
                summary::print_outcome(update.summary());
            }
            if self.cargo.wants_json() {
                writeln!(std::io::stdout(), "{}", update.message())?;
            }
        }
        summary::note_if_nothing_is_selected(&Vec::from_iter(updates.iter().map(Update::summary)));
        build.compare_with_users_build().into_iter().for_each(shell::show);
        Ok(())
    }

    /// Ends the JSON messages as cargo does.
    pub fn finish_messages(&self, success: bool) {
        if self.cargo.wants_json() {
            // The write fails only if the reader has left.
            let _ = writeln!(std::io::stdout(), r#"{{"reason":"build-finished","success":{success}}}"#);
        }
    }
}
