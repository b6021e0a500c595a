//! The flag for each configuration key.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::settings::{FunctionList, Hooks, Label, Logger, Settings, collect_url};
use super::shrink::Shrink;
use super::{duration, size};
use crate::model::probe::{Probe, ProfilePer, Save, TraceKeep};

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args, serde::Serialize, serde::Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Instrumentation")]
#[group(id = "instrument-flags")]
pub struct Flags {
    /// Read the [instrument] table from this file
    #[arg(long, value_name = "TOML")]
    pub(super) instrument_config: Option<PathBuf>,
    /// What an instrumented function does [default: count]
    #[arg(long)]
    probe: Option<Probe>,
    /// Instrument the functions that match; repeat for more, or give '' for none
    #[arg(long, value_name = "GLOB")]
    functions: Option<Vec<String>>,
    /// Leave out the functions that match; repeat for more
    #[arg(long, value_name = "GLOB")]
    exclude_functions: Option<Vec<String>>,
    /// Instrument the functions that match, under this label; repeat for more, and the first match wins
    #[arg(long, value_name = "NAME=GLOB", value_parser = labelled_pattern)]
    label: Option<Vec<(String, String)>>,
    /// Instrument the functions named in this file, one a line, as `name` or `name;label`
    #[arg(long, value_name = "FILE")]
    functions_file: Option<PathBuf>,
    /// Keep only the functions that ran in this .iprof or .fdata profile
    #[arg(long, value_name = "PROFILE")]
    hot_only: Option<PathBuf>,
    /// Leave out functions smaller than this
    #[arg(long, value_name = "BYTES", value_parser = size::parse)]
    min_size: Option<u64>,
    /// Give the logger each label as a C string's address, not as an id
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    labels_in_data: Option<bool>,
    /// The symbol map of the build that the .remap file starts from
    #[arg(long, value_name = "SYMBOLS_JSON")]
    baseline: Option<PathBuf>,
    /// Name a stripped file's functions from a debug file, an unstripped copy or an emscripten symbol map
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    /// The most bytes of events that one trace holds [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    trace_limit: Option<u64>,
    /// Which events a trace keeps past its limit [default: first]
    #[arg(long, value_name = "WHICH")]
    trace_keep: Option<TraceKeep>,
    /// Leave shorter calls than this, such as 100us, out of a trace; they are still counted
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    trace_min: Option<u64>,
    /// Which processes share a profile [default: process, or build for tests]
    #[arg(long, value_name = "WHAT")]
    profile_per: Option<ProfilePer>,
    /// With `=false`, keep names out of the output and its profiles; `report --symbols` supplies them
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    embed_names: Option<bool>,
    /// Have a page post its profile here, or give '' for nowhere
    #[arg(long, value_name = "URL", value_parser = collect_url)]
    collect_url: Option<String>,
    /// What writes a wasm module's profile [default: loader]
    #[arg(long, value_name = "HOW")]
    save: Option<Save>,
    /// The folder that reports show source paths relative to [default: the cargo workspace, or the current folder]
    #[arg(long, value_name = "DIR")]
    source_root: Option<PathBuf>,
    /// The module that wasm imports the logger from [default: env]
    #[arg(long, value_name = "MODULE")]
    logger_module: Option<String>,
    /// The logger [default: log_execution]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    logger_name: Option<String>,
    /// The module that wasm imports the hooks from [default: env]
    #[arg(long, value_name = "MODULE")]
    hooks_module: Option<String>,
    /// The entry hook; name just one hook to get it alone [default: __cyg_profile_func_enter]
    #[arg(long, value_name = "NAME")]
    hooks_enter: Option<String>,
    /// The exit hook [default: __cyg_profile_func_exit]
    #[arg(long, value_name = "NAME")]
    hooks_exit: Option<String>,
    /// Fail if a pattern matches nothing or a function is skipped
    #[arg(long)]
    pub(super) strict: bool,
}

impl Flags {
    pub(super) fn settings(&self) -> Settings {
        let flags = self.clone();
        let logger = Logger { module: flags.logger_module, name: flags.logger_name };
        let hooks = Hooks { module: flags.hooks_module, enter: flags.hooks_enter, exit: flags.hooks_exit };
        Settings {
            probe: flags.probe,
            functions: flags.functions.map(without_empty),
            exclude: flags.exclude_functions.map(without_empty),
            function_list: flags.functions_file.map(FunctionList::File),
            hot_only: flags.hot_only,
            min_size: flags.min_size,
            labels_in_data: flags.labels_in_data,
            baseline: flags.baseline,
            names: flags.names,
            trace_limit: flags.trace_limit,
            trace_keep: flags.trace_keep,
            trace_min_ns: flags.trace_min,
            profile_per: flags.profile_per,
            embed_names: flags.embed_names,
            collect_url: flags.collect_url,
            save: flags.save,
            source_root: flags.source_root,
            labels: flags.label.map(|labels| labels.into_iter().filter_map(label).collect()),
            shrink: Shrink::default(),
            logger: (logger != Logger::default()).then_some(logger),
            hooks: (hooks != Hooks::default()).then_some(hooks),
        }
    }
}

/// An empty value adds nothing, so that a flag can replace a list with the empty one.
fn without_empty(mut patterns: Vec<String>) -> Vec<String> {
    patterns.retain(|pattern| !pattern.is_empty());
    patterns
}

fn label((name, pattern): (String, String)) -> Option<Label> {
    (!name.is_empty()).then(|| Label { name, patterns: without_empty(vec![pattern]) })
}

fn labelled_pattern(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, pattern)) if !name.is_empty() => Ok((name.to_owned(), pattern.to_owned())),
        _ if text.is_empty() => Ok(Default::default()),
        _ => Err("expected NAME=GLOB, such as `physics=game::physics::*`"),
    }
}
