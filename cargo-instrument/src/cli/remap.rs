//! `cargo instrument remap`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::shell;
use crate::analyse::remap::read_inventory;
use crate::formats::llvm::Profdata;
use crate::io::files;
use crate::matching::{self, Rules};

const EXAMPLES: &str = "\
Examples:
  cargo instrument remap v1/game target/release/game -o game.remap
  cargo instrument remap old.profdata target/pgo/release/game -o game.remap
  cargo instrument remap v1/game.symbols.json v2/game.symbols.json -r renames.txt -o game.remap";

/// The most symbols of each kind that are listed without `-v`.
const SHOWN: usize = 10;

/// Pair the symbols of two builds, so that a profile of one applies to the other
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier build: a wasm module or ELF file, a symbol map, a profile or a list of symbols
    old: PathBuf,
    /// The later build, in any of the same forms
    new: PathBuf,
    /// The file of `old_symbol new_symbol` lines, or `-` for stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Real renames: lines of `old::path new::path`, or llvm-cxxmap's `name|type|encoding FRAGMENT FRAGMENT`
    #[arg(short, long, alias = "remapping-file", value_name = "RULES")]
    rules: Option<PathBuf>,
    /// The program that converts binary profiles [default: $LLVM_PROFDATA, or one in the Rust sysroot or on PATH]
    #[arg(long, value_name = "PATH")]
    llvm_profdata: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut rules = args.rules.as_deref().map(Rules::read).transpose()?.unwrap_or_default();
    let mut profdata = Profdata::new(args.llvm_profdata.clone(), &shell::show);
    let mut warnings = Vec::new();
    let old = read_inventory(&args.old, &mut profdata, &mut warnings)?;
    let new = read_inventory(&args.new, &mut profdata, &mut warnings)?;
    warnings.iter().for_each(shell::warn);
    let outcome = matching::between(&old, &new, &mut rules);
    let inputs = [&args.old, &args.new].into_iter().chain(&args.rules).chain(&args.llvm_profdata);
    files::write_output(&args.output, inputs, |out| Ok(write!(out, "{outcome}")?))?;

    for rule in rules.unused() {
        shell::warn(format_args!("{}: nothing in `{}` is named `{}`", rule.place, args.old.display(), rule.old));
    }
    shell::status("Paired", format_args!("{} in {}", outcome.summary(), args.output.display()));
    let shown = if shell::options().verbose > 0 { usize::MAX } else { SHOWN };
    for (verb, symbols) in [("Ambiguous", &outcome.ambiguous), ("Unmatched", &outcome.unmatched)] {
        symbols.iter().take(shown).for_each(|symbol| shell::status(verb, matching::describe(symbol)));
        if symbols.len() > shown {
            shell::status(verb, format_args!("and {} more, listed at the end of the file", symbols.len() - shown));
        }
    }
    Ok(ExitCode::SUCCESS)
}
