//! `cargo instrument merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::shell;
use crate::analyse::merge::input::Input;
use crate::analyse::merge::{self, Options};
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
    let inputs = given.map(|input| input.files(output, &mut warnings.general)).collect::<Result<Vec<_>>>()?.concat();
    ensure!(!inputs.is_empty(), "`--input-files` lists no profile");
    let by_name = match output.extension() {
        Some(end) if end == "profdata" => Some(Encoding::Binary),
        end => (end.is_some_and(|end| end == "proftext") || output.as_os_str() == "-").then_some(Encoding::Text),
    };
    let options = Options {
        renames: args.remapping_file.as_deref().map(Renames::read).transpose()?.unwrap_or_default(),
        kind: llvm.sample.then_some(Kind::Sample).or(llvm.instr.then_some(Kind::Instrumentation)),
        encoding: llvm.text.then_some(Encoding::Text).or(llvm.binary.then_some(Encoding::Binary)).or(by_name),
        sparse: llvm.sparse.unwrap_or(false),
        profdata: Profdata::new(llvm.llvm_profdata.clone(), &shell::show),
    };
    let progress = shell::progress("Merging", "profiles", Some(inputs.len() as u64));
    let merged = merge::merge(&inputs, options, &mut warnings, || progress.inc(1));
    drop(progress);
    print_warnings(warnings);
    let mut merged = merged?;
    files::write_output(output, |out| merged.write(out))?;
    shell::status("Merged", format_args!("{} into {}", counted(inputs.len(), "profile"), output.display()));
    Ok(ExitCode::SUCCESS)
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
