//! `cargo instrument symbolicate`.

use std::fs::File;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::shell;
use crate::analyse::symbolicate::{self, Options, Piped, Resolver, Symbols};
use crate::io::files;
use crate::model::wording::counted;

const EXAMPLES: &str = "\
Examples:
  cargo instrument symbolicate app.cpuprofile --wasm unstripped.wasm -o named.cpuprofile
  cargo instrument symbolicate firefox.json.gz --wasm https://example.com/app.wasm=app.wasm.symbols.json -o named.json.gz
  node app.js 2>&1 | cargo instrument symbolicate --wasm unstripped.wasm";

/// Put names on the `wasm-function[N]` frames of a profile or a stack trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A Firefox profile, V8 CPU profile, Chrome trace or stack trace, gzipped or not [default: standard input]
    input: Option<PathBuf>,
    /// An unstripped module or a symbol map; with several modules in the input, one for each URL
    #[arg(long, visible_alias = "symbolicate-wasm", value_name = "[URL=]FILE", required = true)]
    wasm: Vec<String>,
    /// The rest of `--wasm A B`. If the flag itself took several values, it would swallow an input that follows it.
    #[arg(hide = true)]
    more_wasm: Vec<String>,
    /// Where to write, gzipped if the name ends in `.gz` [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep symbols as the module spells them
    #[arg(long)]
    no_demangle: bool,
    /// Name frames by index even if their offsets belong to another build
    #[arg(long)]
    ignore_offsets: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let modules: Vec<_> = args.wasm.iter().chain(&args.more_wasm).map(|argument| split_url(argument)).collect();
    let contents: Vec<_> = modules.iter().map(|(_, file)| files::map_module(file)).collect::<Result<_>>()?;
    let mut resolver = Resolver::new(Options { demangle: !args.no_demangle, check_offsets: !args.ignore_offsets });
    for (&(url, file), bytes) in modules.iter().zip(&contents) {
        let symbols = Symbols::parse(bytes).with_context(|| format!("cannot take names from `{}`", file.display()))?;
        resolver.add(url, file.display().to_string(), symbols);
    }

    let input = args.input.as_deref().filter(|&path| path != "-");
    let name = input.map_or_else(|| "standard input".to_owned(), |path| format!("`{}`", path.display()));
    let (unreadable, failed) = (|| format!("cannot read {name}"), || format!("cannot symbolicate {name}"));
    let output = args.output.as_deref().unwrap_or(Path::new("-"));
    let name_files = modules.iter().map(|(_, file)| file);
    match read(input, args.input.is_some()).with_context(unreadable)? {
        Piped::Log(log) => {
            files::write_output(output, name_files, |out| {
                symbolicate::filter(log, &mut resolver, out).with_context(failed)
            })?;
        }
        Piped::Whole(text) => {
            let named = symbolicate::symbolicate(&text, &mut resolver).with_context(failed)?;
            files::write_output(output, name_files, |out| Ok(named.write_to(out)?))?;
        }
    }

    if resolver.tallies.is_empty() {
        shell::note(format_args!("{name} has no `wasm-function[N]` frames, and is passed on as it is"));
    }
    let frames = |count| counted(count, "frame");
    for tally in resolver.tallies.values() {
        let Some(file) = &tally.file else {
            shell::note(format_args!("no file is given for {}: {} left", tally.url, frames(tally.unnamed)));
            continue;
        };
        tally.warnings.iter().for_each(|warning| shell::warn(format_args!("`{file}`: {warning}")));
        let (renamed, unnamed) = (frames(tally.renamed), tally.unnamed);
        shell::status("Symbolicated", format_args!("{}: {renamed} renamed, {unnamed} with no name", tally.url));
    }
    Ok(ExitCode::SUCCESS)
}

/// Splits `[URL=]FILE`. Both parts may hold `=`, so the longest ending that names a file is the file.
fn split_url(argument: &str) -> (Option<&str>, &Path) {
    let whole = (None, Path::new(argument));
    let mut splits = argument.match_indices('=').map(|(at, _)| (Some(&argument[..at]), Path::new(&argument[at + 1..])));
    let existing = std::iter::once(whole).chain(splits.clone()).find(|(_, file)| file.exists());
    existing.or(splits.next_back()).unwrap_or(whole)
}

fn read(input: Option<&Path>, was_named: bool) -> Result<Piped> {
    if let Some(path) = input {
        return symbolicate::unpack(File::open(path)?, path.metadata()?.len()).map(Piped::Whole);
    }
    let stdin = std::io::stdin();
    ensure!(was_named || !stdin.is_terminal(), "nothing is piped in; name a file, or `-` to paste a trace");
    symbolicate::open_pipe(stdin)
}
