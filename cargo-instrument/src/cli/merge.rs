//! `cargo instrument merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::shell;
use crate::analyse::late_names::LateNames;
use crate::analyse::merge::input::Input;
use crate::analyse::merge::{self, Merged, Options};
use crate::formats::llvm::warnings::Warnings;
use crate::formats::llvm::{Encoding, Kind, Profdata};
use crate::formats::renames::Renames;
use crate::io::files;
use crate::model::wording::counted;

const EXAMPLES: &str = "\
Examples:
  cargo instrument merge profiles/ -o all.iprof
  cargo instrument merge --weighted-input 3,nightly.iprof v1.iprof -r game.remap -o all.iprof
  cargo instrument merge old.profdata -r game.remap -o new.profdata
  cargo instrument merge --sample a.prof b.prof -o both.prof";

/// Add up profiles from many runs, machines and builds: ours, or LLVM's
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Profiles, or folders of them
    #[arg(value_name = "INPUT", required_unless_present_any = ["weighted_input", "input_files"])]
    inputs: Vec<PathBuf>,
    /// The merged profile, or `-` for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Rename functions by this file's `old_symbol new_symbol` lines
    #[arg(short, long, value_name = "REMAP")]
    remapping_file: Option<PathBuf>,
    /// An input whose counts are multiplied by WEIGHT
    #[arg(long, value_name = "WEIGHT,FILE", value_parser = Input::weighted)]
    weighted_input: Vec<Input>,
    /// A file that lists inputs, a `FILE` or `WEIGHT,FILE` on each line
    #[arg(short = 'f', long, value_name = "FILE")]
    input_files: Vec<PathBuf>,
    /// Put names in the sum, from a symbol map, a folder of them, or the debug file of a stripped ELF file
    #[arg(long, value_name = "MAP")]
    symbols: Vec<PathBuf>,
    #[command(flatten)]
    llvm: LlvmArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "LLVM profiles")]
struct LlvmArgs {
    /// The inputs are sample profiles
    #[arg(long)]
    sample: bool,
    /// The inputs are instrumentation profiles
    #[arg(long, conflicts_with = "sample")]
    instr: bool,
    /// Leave out the functions of an instrumentation profile that never ran
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    sparse: Option<bool>,
    /// Write text [default: if OUT ends in .proftext or is `-`, or every input is text]
    #[arg(long)]
    text: bool,
    /// Write the binary form [default: if OUT ends in .profdata, or an input is binary]
    #[arg(long, alias = "extbinary", conflicts_with = "text")]
    binary: bool,
    /// The program that converts binary profiles [default: $LLVM_PROFDATA, or one in the Rust sysroot or on PATH]
    #[arg(long, value_name = "PATH")]
    llvm_profdata: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { output, llvm, .. } = &args;
    let listed = args.input_files.iter().map(|list| Input::list(list)).collect::<Result<Vec<_>>>()?;
    let given = args.inputs.iter().map(Input::new).chain(args.weighted_input.clone()).chain(listed.concat());
    let mut warnings = Warnings::default();
    let inputs = Vec::from_iter(given);
    ensure!(!inputs.is_empty(), "`--input-files` lists no profile");
    let extension = files::content_extension(output);
    let by_name = match extension {
        Some("profdata") => Some(Encoding::Binary),
        _ => (extension == Some("proftext") || output == "-").then_some(Encoding::Text),
    };
    let options = Options {
        renames: args.remapping_file.as_deref().map(Renames::read).transpose()?.unwrap_or_default(),
        names: LateNames::open(&args.symbols)?,
        kind: llvm.sample.then_some(Kind::Sample).or(llvm.instr.then_some(Kind::Instrumentation)),
        encoding: llvm.text.then_some(Encoding::Text).or(llvm.binary.then_some(Encoding::Binary)).or(by_name),
        sparse: llvm.sparse.unwrap_or(false),
        profdata: Profdata::new(llvm.llvm_profdata.clone(), &shell::show),
    };
    let total = inputs.iter().all(|input| !input.path.is_dir()).then_some(inputs.len() as u64);
    let progress = shell::progress("Merging", "profiles", total);
    let merged = merge::merge(&inputs, output, options, &mut warnings, || progress.inc(1));
    drop(progress);
    print_warnings(warnings);
    let (mut merged, count) = merged?;
    check_kind(&merged, extension, llvm.text).with_context(|| format!("cannot write `{}`", output.display()))?;
    // The sum may replace a profile that it holds in full, which is how a running total is kept.
    let lists = args.input_files.iter().chain(&args.remapping_file).chain(&llvm.llvm_profdata).chain(&args.symbols);
    files::write_output(output, lists.chain(merged.traces().to_vec().iter()), |out| merged.write(out))?;
    shell::status("Merged", format_args!("{} into {}", counted(count, "profile"), output.display()));
    Ok(ExitCode::SUCCESS)
}

/// Refuses to write one kind of profile where the name or a flag asks for another.
fn check_kind(merged: &Merged, extension: Option<&str>, text: bool) -> Result<()> {
    match (merged, extension) {
        (Merged::Ours { .. }, Some("profdata" | "proftext" | "profraw" | "afdo")) => {
            bail!(
                "the sum of .iprof profiles is an .iprof profile, not one of LLVM's\n  = help: end the name in `.iprof`"
            )
        }
        (Merged::Ours { .. }, _) if text => {
            bail!(
                "an .iprof profile has no text form\n  = help: `report --format json` or `csv` writes its counts as text"
            )
        }
        (Merged::Llvm(..), Some("iprof" | "profraw")) => {
            bail!("the sum of LLVM's profiles is indexed or text\n  = help: end the name in `.profdata` or `.proftext`")
        }
        _ => Ok(()),
    }
}

fn print_warnings(warnings: Warnings) {
    const SHOWN: usize = 5;
    warnings.general.iter().for_each(shell::warn);
    for (problem, functions) in warnings.by_problem {
        let shown = if shell::options().verbose > 0 { functions.len() } else { SHOWN };
        functions.iter().take(shown).for_each(|function| shell::warn(format_args!("`{function}` {problem}")));
        if functions.len() > shown {
            shell::warn(format_args!("the same holds for {} more; `-v` lists them", functions.len() - shown));
        }
    }
}
