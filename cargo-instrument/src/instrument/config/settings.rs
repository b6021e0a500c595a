//! The configuration's keys, how two sets of them are laid over one another, and their defaults.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::shrink::Shrink;
use crate::model::probe::{Probe, ProbeOptions, ProfilePer, Save, TraceKeep};

const DEFAULT_TRACE_LIMIT: u64 = 256 << 20;

/// The keys of one table. `None` leaves a key to the layer below.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub probe: Option<Probe>,
    pub functions: Option<Vec<String>>,
    pub exclude: Option<Vec<String>>,
    pub function_list: Option<FunctionList>,
    pub hot_only: Option<PathBuf>,
    pub min_size: Option<u64>,
    pub labels_in_data: Option<bool>,
    pub baseline: Option<PathBuf>,
    pub names: Option<PathBuf>,
    pub trace_limit: Option<u64>,
    pub trace_keep: Option<TraceKeep>,
    pub trace_min_ns: Option<u64>,
    pub profile_per: Option<ProfilePer>,
    pub embed_names: Option<bool>,
    pub collect_url: Option<String>,
    pub save: Option<Save>,
    pub source_root: Option<PathBuf>,
    pub labels: Option<Vec<Label>>,
    pub shrink: Shrink,
    pub(super) logger: Option<Logger>,
    pub(super) hooks: Option<Hooks>,
}

/// Exact names, each with an optional label.
#[derive(Clone, Debug)]
pub enum FunctionList {
    File(PathBuf),
    /// `function;label;function;label`
    Inline(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    pub patterns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Logger {
    pub module: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hooks {
    pub module: Option<String>,
    pub enter: Option<String>,
    pub exit: Option<String>,
}

impl Settings {
    pub(super) fn over(self, below: Self) -> Self {
        let logger = match (self.logger, below.logger) {
            (Some(top), Some(below)) => {
                Some(Logger { module: top.module.or(below.module), name: top.name.or(below.name) })
            }
            (top, below) => top.or(below),
        };
        let hooks = match (self.hooks, below.hooks) {
            (Some(top), Some(below)) => Some(Hooks {
                module: top.module.or(below.module),
                enter: top.enter.or(below.enter),
                exit: top.exit.or(below.exit),
            }),
            (top, below) => top.or(below),
        };
        Self {
            probe: self.probe.or(below.probe),
            functions: self.functions.or(below.functions),
            exclude: self.exclude.or(below.exclude),
            function_list: self.function_list.or(below.function_list),
            hot_only: self.hot_only.or(below.hot_only),
            min_size: self.min_size.or(below.min_size),
            labels_in_data: self.labels_in_data.or(below.labels_in_data),
            baseline: self.baseline.or(below.baseline),
            names: self.names.or(below.names),
            trace_limit: self.trace_limit.or(below.trace_limit),
            trace_keep: self.trace_keep.or(below.trace_keep),
            trace_min_ns: self.trace_min_ns.or(below.trace_min_ns),
            profile_per: self.profile_per.or(below.profile_per),
            embed_names: self.embed_names.or(below.embed_names),
            collect_url: self.collect_url.or(below.collect_url),
            save: self.save.or(below.save),
            source_root: self.source_root.or(below.source_root),
            labels: self.labels.or(below.labels),
            shrink: self.shrink.over(below.shrink),
            logger,
            hooks,
        }
    }

    pub(super) fn probe_options(&self) -> Result<ProbeOptions> {
        let probe = self.probe.unwrap_or(match (&self.logger, &self.hooks) {
            (Some(_), _) => Probe::Log,
            (None, Some(_)) => Probe::Hooks,
            (None, None) => Probe::Count,
        });
        let logger = self.logger.clone().unwrap_or_default();
        let hooks = self.hooks.clone().unwrap_or_default();
        // Naming one hook asks for that one alone, and an empty name turns a hook off.
        let hook = |name: &Option<String>, other: &Option<String>, default: &str| match name {
            Some(name) => Some(name.clone()).filter(|name| !name.is_empty()),
            None => other.as_deref().is_none_or(str::is_empty).then(|| default.to_owned()),
        };
        let enter_hook = hook(&hooks.enter, &hooks.exit, "__cyg_profile_func_enter");
        let exit_hook = hook(&hooks.exit, &hooks.enter, "__cyg_profile_func_exit");
        ensure!(
            probe != Probe::Hooks || enter_hook.is_some() || exit_hook.is_some(),
            "the `hooks` probe needs a hook, but the names of both `enter` and `exit` are empty"
        );
        ensure!(
            probe != Probe::Trace || self.profile_per != Some(ProfilePer::Build),
            "processes cannot share a trace\n  = help: give `--profile-per process`"
        );
        Ok(ProbeOptions {
            probe,
            labels_in_data: self.labels_in_data.unwrap_or(false),
            logger_module: logger.module.unwrap_or_else(|| "env".to_owned()),
            logger_name: logger.name.unwrap_or_else(|| "log_execution".to_owned()),
            hooks_module: hooks.module.unwrap_or_else(|| "env".to_owned()),
            enter_hook,
            exit_hook,
            trace_limit: self.trace_limit.unwrap_or(DEFAULT_TRACE_LIMIT),
            trace_keep: self.trace_keep.unwrap_or_default(),
            trace_min_ns: self.trace_min_ns.unwrap_or(0),
            save: self.save.unwrap_or_default(),
            profile_per: self.profile_per.unwrap_or_default(),
            embed_names: self.embed_names.unwrap_or(true),
            collect_url: self.collect_url.clone().filter(|url| !url.is_empty()),
        })
    }
}

/// Checks where a page is to post. An empty text turns posting off.
pub(super) fn collect_url(text: &str) -> Result<String, &'static str> {
    let url = text.trim();
    let scheme = url.split(['/', '?', '#']).next().and_then(|start| Some(start.split_once(':')?.0.to_lowercase()));
    let is_valid = !url.contains(|letter: char| letter.is_whitespace() || letter.is_control())
        && scheme.is_none_or(|scheme| ["http", "https"].contains(&&*scheme));
    is_valid.then(|| url.to_owned()).ok_or("expected a path such as `/profiles`, or an `https://` URL, with no spaces")
}

/// A probe, or another of a key's choices, as users spell it.
pub fn value_name(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no choice is hidden").get_name().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_hook_can_be_had_alone() {
        let hooks = |enter: Option<&str>, exit: Option<&str>| {
            let hooks = Hooks { module: None, enter: enter.map(Into::into), exit: exit.map(Into::into) };
            let options = Settings { hooks: Some(hooks), ..Settings::default() }.probe_options().ok()?;
            Some([options.enter_hook, options.exit_hook].map(Option::unwrap_or_default).join(","))
        };
        assert_eq!(hooks(None, None).unwrap(), "__cyg_profile_func_enter,__cyg_profile_func_exit");
        assert_eq!(hooks(Some("in"), Some("out")).unwrap(), "in,out");
        assert_eq!(hooks(Some("in"), None).unwrap(), "in,");
        assert_eq!(hooks(None, Some("out")).unwrap(), ",out");
        assert_eq!(hooks(None, Some("")).unwrap(), "__cyg_profile_func_enter,");
        assert_eq!(hooks(Some(""), Some("")), None);
    }
}
