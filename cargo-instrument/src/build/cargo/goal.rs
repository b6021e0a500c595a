//! The cargo command that a build stands for.

use anyhow::{Result, ensure};

use super::flags::Targets;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Build,
    Run,
    Test,
    /// `cargo test --doc`.
    Doctest,
    Nextest,
    Bench,
}

impl Goal {
    pub(super) fn default_profile(self) -> &'static str {
        match self {
            Self::Build | Self::Run => "dev",
            Self::Test | Self::Doctest | Self::Nextest => "test",
            Self::Bench => "bench",
        }
    }

    pub(super) fn is_test_suite(self) -> bool {
        self.default_profile() == "test"
    }

    /// Refuses before the build what cargo would refuse only after it.
    pub(super) fn check(self, targets: &Targets) -> Result<()> {
        let Targets { bench, benches, test, tests, bins, examples, all_targets, .. } = targets;
        if self == Self::Run {
            let help =
                |command| format!("`run` starts a binary or an example\n  = help: use `cargo instrument {command}`");
            ensure!(bench.is_empty() && !benches, help("bench"));
            ensure!(test.is_empty() && !tests, help("test"));
            ensure!(
                !(*bins || *examples || *all_targets),
                "`run` starts one program\n  = help: choose with `--bin` or `--example`"
            );
        }
        ensure!(self != Self::Doctest || targets.is_default(), "`--doc` cannot be combined with other targets");
        Ok(())
    }
}
