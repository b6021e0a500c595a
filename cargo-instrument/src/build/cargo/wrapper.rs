//! This executable as `RUSTC_WRAPPER`, for builds in the private target folder.
//!
//! A change of profile or rustflags would change symbol hashes or recompile every crate. A wrapper changes only the
//! final links, so the code is the code that ships.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::child;
use super::layout::Layout;

const REQUEST: &str = "CARGO_INSTRUMENT_WRAPPER";
/// The symbols that the linker must keep, with spaces between.
const KEEP: &str = "CARGO_INSTRUMENT_KEEP";

#[derive(Serialize, Deserialize)]
struct Request {
    layout: Layout,
    users_wrapper: Option<PathBuf>,
}

/// The variables that make cargo compile through [`wrap`].
pub fn environment(
    layout: &Layout,
    users_wrapper: Option<PathBuf>,
    keep: &BTreeSet<String>,
) -> Result<Vec<(String, OsString)>> {
    let request = serde_json::to_string(&Request { layout: layout.clone(), users_wrapper })?;
    Ok(vec![
        ("RUSTC_WRAPPER".to_owned(), std::env::current_exe()?.into()),
        (REQUEST.to_owned(), request.into()),
        (KEEP.to_owned(), Vec::from_iter(keep.iter().cloned()).join(" ").into()),
    ])
}

/// Whether this process runs below a cargo that was given [`environment`].
pub fn is_requested() -> bool {
    std::env::var_os(REQUEST).is_some()
}

/// Whether one argument of rustc makes it, or its linker, drop the symbols.
pub fn strips_symbols(arg: &str) -> bool {
    match codegen_option(arg) {
        Some(("strip", value)) => value == "symbols",
        Some(("link-arg" | "link-args", value)) => value.split([' ', ',']).any(is_strip_flag),
        _ => false,
    }
}

fn codegen_option(arg: &str) -> Option<(&str, &str)> {
    arg.trim_start_matches("-C").split_once('=')
}

fn is_strip_flag(word: &str) -> bool {
    matches!(word, "-s" | "--strip-all")
}

/// Runs `rustc ARGS`, changed where it links one of the project's artifacts.
pub fn wrap(rustc_and_args: &[OsString]) -> Result<ExitCode> {
    let request: Request = serde_json::from_str(&std::env::var(REQUEST)?)?;
    let mut line: Vec<OsString> = request.users_wrapper.iter().map(Into::into).collect();
    line.extend_from_slice(rustc_and_args);
    let unit = Unit::of(rustc_and_args)?;
    let keep = std::env::var(KEEP).unwrap_or_default();
    if unit.is_linked() {
        let wasm = unit.value("--target").is_some_and(|triple| triple.starts_with("wasm"));
        line = line.into_iter().map(|arg| keep_symbols(arg, wasm)).collect();
        if unit.value("strip") == Some("symbols") {
            // Without debug information of the project's own, only the standard library's would remain.
            let debug = unit.value("debuginfo").is_some_and(|level| !matches!(level, "0" | "none"));
            line.push(if debug { "-Cstrip=none" } else { "-Cstrip=debuginfo" }.into());
        }
        // rustc exports every `#[no_mangle]` function of a wasm module, which keeps it.
        for name in keep.split_whitespace().filter(|_| !wasm) {
            // A linker and the C compiler that drives one both take this spelling of `--undefined`.
            line.extend(["-Clink-arg=-u".into(), format!("-Clink-arg={name}").into()]);
        }
    }
    let (program, args) = line.split_first().context("cargo named no compiler")?;
    let mut command = Command::new(program);
    command.args(args).envs(redirect_binaries(&request.layout, std::env::vars_os()));
    let status = command.status().with_context(|| format!("cannot run `{}`", program.display()))?;
    if let Some(path) = unit.dep_info().filter(|_| status.success() && unit.is_linked()) {
        // Cargo reads this line as an `env!` in the crate, and so links it again when the hooks' names change.
        (std::fs::File::options().append(true).open(&path))
            .and_then(|mut file| writeln!(file, "\n# env-dep:{KEEP}={}", keep.replace('\\', r"\\")))
            .with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(child::exit_as(status))
}

/// Points each `CARGO_BIN_EXE_*` among the variables at the rewritten binary, which is then the one that tests spawn.
pub fn redirect_binaries(
    layout: &Layout,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Vec<(OsString, PathBuf)> {
    let binaries = variables.into_iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CARGO_BIN_EXE_"));
    binaries.filter_map(|(name, path)| Some((name, layout.output(&layout.relative(Path::new(&path))?)))).collect()
}

/// Turns a linker's `-s` into `-S`, which drops only debug information.
fn keep_symbols(arg: OsString, wasm: bool) -> OsString {
    let Some((option, value)) = arg.to_str().filter(|arg| strips_symbols(arg)).and_then(|arg| arg.split_once('='))
    else {
        return arg;
    };
    let replace = |word: &str| match word {
        // To the C compiler that drives a native link, a bare `-S` means something else.
        "-s" if !wasm => "-Wl,-S".to_owned(),
        _ => Vec::from_iter(word.split(',').map(|flag| if is_strip_flag(flag) { "-S" } else { flag })).join(","),
    };
    format!("{option}={}", Vec::from_iter(value.split(' ').map(replace)).join(" ")).into()
}

/// One run of rustc.
struct Unit(Vec<String>);

impl Unit {
    fn of(args: &[OsString]) -> Result<Self> {
        let mut words = Vec::new();
        for arg in args.iter().map(|arg| arg.to_string_lossy()) {
            // Cargo moves a command line that is too long into a file.
            match arg.strip_prefix('@') {
                Some(file) => words.extend(std::fs::read_to_string(file)?.lines().map(str::to_owned)),
                None => words.push(arg.into_owned()),
            }
        }
        Ok(Self(words))
    }

    /// The values of a flag such as `--target`, or of a codegen option such as `strip`.
    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(move |(position, arg)| match codegen_option(arg) {
            Some((option, value)) => (option == name).then_some(value),
            None => self.0.get(position + 1).map(|value| &**value).filter(|_| arg == name),
        })
    }

    fn value<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.values(name).last()
    }

    /// Whether cargo is having an executable or a shared library made, other than a build script.
    fn is_linked(&self) -> bool {
        // A test without the harness has neither `--test` nor a crate type.
        let mut types = self.values("--crate-type").peekable();
        let linked = types.peek().is_none() || types.any(|kind| matches!(kind, "bin" | "cdylib" | "dylib"));
        // Cargo's questions to rustc and build scripts' own probes ask for no dep-info.
        linked
            && self.value("--emit").is_some_and(|kinds| kinds.contains("dep-info") && kinds.contains("link"))
            && self.value("--crate-name").is_some_and(|name| !name.starts_with("build_script_"))
    }

    fn dep_info(&self) -> Option<PathBuf> {
        let name = format!("{}{}.d", self.value("--crate-name")?, self.value("extra-filename").unwrap_or_default());
        Some(Path::new(self.value("--out-dir")?).join(name)).filter(|path| path.exists())
    }
}
