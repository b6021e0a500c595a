//! The command lines of Unity's `wasm-opt --instrument-functions` and of `llvm-bolt --instrument`, which `rewrite`
//! accepts in their place.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::settings::{FunctionList, Logger, Settings};
use crate::model::probe::Probe;
use crate::model::suggest::nearest;

const PASS: &str = "instrument-functions-";
const PASS_ARGUMENTS: [&str; 5] =
    ["labels-in-data", "labels-file", "map-file", "logger-function", "logger-function-module"];

/// wasm-opt's switches for features and debug information, beside `--enable-*` and `--disable-*`.
const NO_EFFECT: [&str; 8] =
    ["-all", "--all-features", "-mvp", "--mvp-features", "--detect-features", "-g", "--debuginfo", "--no-validation"];

/// LLVM's tools take a long option after one dash too.
const BOLT_OPTIONS: [&str; 4] = ["-instrument", "-instrument-funcs-file", "-instrument-hot-only", "-data"];

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "In place of wasm-opt and llvm-bolt")]
#[group(id = "foreign-flags")]
pub struct Flags {
    /// The `log` probe on the functions of `@FILE`, or of `function;label;function;label`
    #[arg(long, value_name = "LIST", conflicts_with_all = ["functions_file", "instrument_funcs_file"])]
    instrument_functions: Option<String>,
    /// An argument of wasm-opt's instrument-functions pass
    #[arg(long, value_name = "KEY@VALUE")]
    pass_arg: Vec<String>,
    /// The `count` probe
    #[arg(long, conflicts_with = "instrument_functions")]
    instrument: bool,
    /// The same as --functions-file
    #[arg(long, value_name = "FILE", conflicts_with = "functions_file")]
    instrument_funcs_file: Option<PathBuf>,
    /// The same as --hot-only, with the profile of --data
    #[arg(long, requires = "data", conflicts_with = "hot_only")]
    instrument_hot_only: bool,
    /// The profile for --instrument-hot-only
    #[arg(long, value_name = "PROFILE")]
    data: Option<PathBuf>,
}

/// What another tool's flags ask for.
#[derive(Default)]
pub struct Request {
    pub settings: Settings,
    /// Where a script written for wasm-opt looks for the two maps.
    pub labels_file: Option<PathBuf>,
    pub functions_file: Option<PathBuf>,
}

impl Flags {
    pub fn request(self) -> Result<Request> {
        let mut request = Request::default();
        request.settings.probe = self.instrument.then_some(Probe::Count);
        request.settings.function_list = self.instrument_funcs_file.map(FunctionList::File);
        request.settings.hot_only = self.data.filter(|_| self.instrument_hot_only);
        if let Some(list) = self.instrument_functions {
            request.settings.probe = Some(Probe::Log);
            request.settings.function_list = Some(match list.strip_prefix('@') {
                Some(path) => FunctionList::File(path.into()),
                None => FunctionList::Inline(list),
            });
            request.labels_file = Some("labels.json".into());
            request.functions_file = Some("functions.json".into());
        }
        for argument in &self.pass_arg {
            request.take(argument).with_context(|| format!("invalid `--pass-arg={argument}`"))?;
        }
        Ok(request)
    }
}

impl Request {
    fn take(&mut self, argument: &str) -> Result<()> {
        let (key, value) = argument.split_once('@').unwrap_or((argument, ""));
        let value = || Some(value.to_owned()).filter(|value| !value.is_empty()).context("a value must follow `@`");
        let settings = &mut self.settings;
        match key.strip_prefix(PASS) {
            Some("labels-in-data") => settings.labels_in_data = Some(true),
            Some("labels-file") => self.labels_file = Some(value()?.into()),
            Some("map-file") => self.functions_file = Some(value()?.into()),
            Some("logger-function") => settings.logger.get_or_insert_with(Logger::default).name = Some(value()?),
            Some("logger-function-module") => {
                settings.logger.get_or_insert_with(Logger::default).module = Some(value()?);
            }
            rest => match nearest(rest.unwrap_or(key), PASS_ARGUMENTS) {
                Some(right) => bail!("did you mean `{PASS}{right}`?"),
                None => bail!("expected `{PASS}` and one of `{}`", PASS_ARGUMENTS.join("`, `")),
            },
        }
        Ok(())
    }
}

/// Rewrites the spellings that clap cannot parse.
pub fn normalise(args: &mut Vec<OsString>) {
    let mut options_ended = false;
    args.retain_mut(|arg| {
        options_ended |= arg == "--";
        let Some(text) = arg.to_str().filter(|_| !options_ended) else { return true };
        if NO_EFFECT.contains(&text) || text.starts_with("--enable-") || text.starts_with("--disable-") {
            return false;
        }
        if BOLT_OPTIONS.contains(&text.split('=').next().unwrap_or(text)) {
            *arg = format!("-{text}").into();
        }
        true
    });
}
