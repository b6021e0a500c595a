//! The user's logger and hooks across the programs of one native build, not all of which link the crate that has them.

use std::collections::HashSet;

use super::artifact::Artifact;
use super::linked;
use crate::instrument::config::Config;
use crate::io::files::relative;
use crate::model::probe::Probe;

/// The C library has empty functions by these names, so a program starts without its own.
const STANDARD_PREFIX: &str = "__cyg_profile_func_";

/// The user's functions that the probes call.
pub fn names(config: &Config) -> Vec<&String> {
    let options = &config.options;
    match options.probe {
        Probe::Log => vec![&options.logger_name],
        Probe::Hooks => options.enter_hook.iter().chain(&options.exit_hook).collect(),
        Probe::Count | Probe::Lines | Probe::Trace | Probe::Time => Vec::new(),
    }
}

/// If one program defines a hook, it is the project's own, and no shared library will supply it to the other programs.
/// Those could not start if they called it, so they get no probes. Returns a warning for each.
pub fn exclude_programs_without_them(artifacts: &mut [Artifact]) -> Vec<String> {
    let mut programs = Vec::from_iter(artifacts.iter_mut().filter(|artifact| artifact.message.executable.is_some()));
    let (mut own, mut lacking) = (HashSet::new(), Vec::new());
    for (index, program) in programs.iter().enumerate() {
        for name in names(&program.config).into_iter().filter(|name| !name.starts_with(STANDARD_PREFIX)) {
            match linked::defines(&program.input, name) {
                Some(true) => _ = own.insert(name.clone()),
                Some(false) => lacking.push((index, name.clone())),
                None => {}
            }
        }
    }
    lacking.retain(|(_, name)| own.contains(name));
    lacking.dedup_by_key(|(index, _)| *index);
    let mut warnings = Vec::new();
    for (index, name) in lacking {
        let Artifact { input, config, .. } = &mut *programs[index];
        warnings.push(format!(
            "`{}` gets no probes, since it does not link the crate that defines `{name}`\n  \
             = help: to instrument it too, add `use CRATE as _;` to it",
            relative(input).display()
        ));
        config.settings.exclude = Some(vec!["*".to_owned()]);
        (config.options.probe, config.options.enter_hook, config.options.exit_hook) = (Probe::Hooks, None, None);
    }
    warnings
}
