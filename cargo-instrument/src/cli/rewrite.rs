//! `cargo instrument rewrite`: file in, file out.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{shell, summary};
use crate::build::{origin, package};
use crate::formats::maps::depfile;
use crate::instrument::config::{self, Config, foreign};
use crate::instrument::pipeline::{self, Extras, Input, Job, Prepared};
use crate::instrument::select::Scope;
use crate::io::files;

const EXAMPLES: &str = "\
Examples:
  cargo instrument rewrite app -o app.counted
  cargo instrument rewrite app -o app.traced --probe trace --functions 'game::*' --exclude-functions '*::fmt'
  cargo instrument rewrite game.wasm -o out/game.wasm --instrument-config instrument.toml";

/// Instrument a wasm module or an ELF file from any compiler
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A wasm module, or a linked executable or shared library with its symbols
    file: PathBuf,
    /// Where to write the result; the maps go beside it
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Also write a Make rule that lists the files OUT depends on
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    /// Write all five files beside OUT whatever the input and probe, for builds that declare outputs beforehand
    #[arg(long)]
    all_maps: bool,
    /// For build rules: the source root, unless the configuration has one
    #[arg(long, value_name = "DIR", hide = true)]
    default_source_root: Option<PathBuf>,
    /// For the Vite plugin: where pages post, unless the configuration says
    #[arg(long, value_name = "URL", hide = true)]
    default_collect_url: Option<String>,
    /// For build rules: take the defaults of `cargo instrument test`
    #[arg(long, hide = true)]
    for_tests: bool,
    #[command(flatten)]
    config: config::Flags,
    #[command(flatten)]
    foreign: foreign::Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let foreign::Request { settings, labels_file, functions_file } = args.foreign.request()?;
    let mut config = Config::for_file_with(settings, &args.config)?
        .with_defaults(args.default_source_root.as_deref(), args.for_tests);
    config.options.collect_url = config.options.collect_url.or(args.default_collect_url);
    let job =
        Job { input: &args.file, output: &args.output, config: &config, scope: &Scope::Everything, previous: None };
    let extras = Extras { all_maps: args.all_maps, labels_file, functions_file };
    let progress = shell::progress("Rewriting", files::name_of(job.input), None);
    let Prepared { summary, mut outputs } = pipeline::prepare(&job, &Input::open(job.input)?, &extras)?;
    drop(progress);
    if let Some(path) = &args.depfile {
        let found = summary.debug_file.as_deref().filter(|found| !config.files().contains(found));
        let inputs = [job.input].into_iter().chain(config.files()).chain(found);
        outputs.add(path, depfile::rule(job.output, inputs)?.as_bytes())?;
    }
    summary::print_warnings(&summary);
    summary::review(&[&summary], config.strict)?;
    outputs.commit()?;
    summary::print_outcome(&summary);
    summary::note_if_nothing_is_selected(&[&summary]);
    origin::lost_libraries(job.input, job.output).iter().for_each(shell::warn);
    package::dropped_loader(job.output).iter().for_each(shell::warn);
    Ok(ExitCode::SUCCESS)
}
