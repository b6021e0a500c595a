//! This executable as `RUSTC_WRAPPER`, for builds in the private target folder.
//!
//! A change of profile or rustflags would change symbol hashes or recompile every crate. A wrapper leaves the
//! hashes and the optimisation settings alone, so the code is the code that ships.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::layout::{Layout, Variant};
use super::rustc::{self, Unit};
use crate::build::child;

const REQUEST: &str = "CARGO_INSTRUMENT_WRAPPER";
/// The symbols that the linker must keep, with spaces between.
const KEEP: &str = "CARGO_INSTRUMENT_KEEP";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub layout: Layout,
    pub users_wrapper: Option<PathBuf>,
    pub variant: Variant,
    pub workspace_root: PathBuf,
    /// The folders of the workspace's members that are outside its root.
    pub outlying_members: Vec<PathBuf>,
}

/// The variables that make cargo compile through [`wrap`].
pub fn environment(request: &Request, keep: &BTreeSet<String>) -> Result<Vec<(String, OsString)>> {
    Ok(vec![
        ("RUSTC_WRAPPER".to_owned(), std::env::current_exe()?.into()),
        (REQUEST.to_owned(), serde_json::to_string(request)?.into()),
        (KEEP.to_owned(), Vec::from_iter(keep.iter().cloned()).join(" ").into()),
    ])
}

/// Whether this process runs below a cargo that was given [`environment`].
pub fn is_requested() -> bool {
    std::env::var_os(REQUEST).is_some()
}

/// Runs `rustc ARGS`, changed as the request says.
pub fn wrap(rustc_and_args: &[OsString], stderr: &mut dyn Write) -> Result<ExitCode> {
    let request: Request = serde_json::from_str(&std::env::var(REQUEST)?)?;
    let unit = Unit::of(rustc_and_args)?;
    let keep = std::env::var(KEEP).unwrap_or_default();
    let line = request.command_line(&unit, rustc_and_args, &keep);
    let (program, args) = line.split_first().context("cargo named no compiler")?;
    let rustc = |dead_code: bool| {
        let mut command = Command::new(program);
        command.args(args).args(dead_code.then_some("-Clink-dead-code"));
        command.envs(redirect_binaries(&request.layout, std::env::vars_os()));
        command
    };
    let dead_code = request.variant.dead_code && unit.is_for_target() && request.is_compiling_member();
    let status = match dead_code && unit.is_linked() {
        true => link_with_dead_code(rustc(true), rustc(false), stderr),
        false => rustc(dead_code).status(),
    };
    let status = status.with_context(|| format!("cannot run `{}`", program.display()))?;
    if let Some(path) = unit.dep_info().filter(|_| status.success() && unit.is_linked()) {
        // Cargo reads this line as an `env!` in the crate, and so links it again when the hooks' names change.
        (std::fs::File::options().append(true).open(&path))
            .and_then(|mut file| writeln!(file, "\n# env-dep:{KEEP}={}", keep.replace('\\', r"\\")))
            .with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(child::exit_as(status))
}

impl Request {
    fn command_line(&self, unit: &Unit, rustc_and_args: &[OsString], keep: &str) -> Vec<OsString> {
        let mut line: Vec<OsString> = self.users_wrapper.iter().map(Into::into).collect();
        line.extend_from_slice(rustc_and_args);
        let dwarf = self.variant.dwarf && unit.is_for_target();
        // `line-tables-only` would leave out the modules and the symbols of inlined functions.
        if dwarf && !unit.value("debuginfo").is_some_and(rustc::describes_functions) {
            line.push("-Cdebuginfo=limited".into());
        }
        if dwarf && unit.value("split-debuginfo").is_some() {
            line.push("-Csplit-debuginfo=off".into());
        }
        if !unit.is_linked() {
            return line;
        }
        let wasm = unit.value("--target").is_some_and(|triple| triple.starts_with("wasm"));
        line = line.into_iter().map(|arg| rustc::without_stripping(arg, wasm, dwarf)).collect();
        if dwarf || unit.value("strip") == Some("symbols") {
            // Without debug information of the project's own, only the standard library's would remain.
            let debug = dwarf || unit.value("debuginfo").is_some_and(|level| !matches!(level, "0" | "none"));
            line.push(if debug { "-Cstrip=none" } else { "-Cstrip=debuginfo" }.into());
        }
        // rustc exports every `#[no_mangle]` function of a wasm module, which keeps it.
        for name in keep.split_whitespace().filter(|_| !wasm) {
            // A linker and the C compiler that drives one both take this spelling of `--undefined`.
            line.extend(["-Clink-arg=-u".into(), format!("-Clink-arg={name}").into()]);
        }
        line
    }

    fn is_compiling_member(&self) -> bool {
        let mut folders = self.outlying_members.iter().chain([&self.workspace_root]);
        std::env::var_os("CARGO_MANIFEST_DIR")
            .is_some_and(|own| folders.any(|folder| Path::new(&own).starts_with(folder)))
    }
}

/// Code that nothing calls may name a symbol that nothing defines. The program is then linked as usual.
fn link_with_dead_code(mut with: Command, mut without: Command, stderr: &mut dyn Write) -> std::io::Result<ExitStatus> {
    let attempt = with.stdout(Stdio::inherit()).output()?;
    if attempt.status.success() || !String::from_utf8_lossy(&attempt.stderr).contains("linking with `") {
        stderr.write_all(&attempt.stderr)?;
        return Ok(attempt.status);
    }
    let status = without.status()?;
    if status.success() {
        let name = std::env::var("CARGO_CRATE_NAME").unwrap_or_default();
        writeln!(stderr, "warning: `{name}` does not link with its uncalled functions, so the report may lack them")?;
    }
    Ok(status)
}

/// Points each `CARGO_BIN_EXE_*` among the variables at the rewritten binary, which is then the one that tests spawn.
pub fn redirect_binaries(
    layout: &Layout,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Vec<(OsString, PathBuf)> {
    let names_binary = |name: &str| name.starts_with("CARGO_BIN_EXE_") || name.starts_with("NEXTEST_BIN_EXE_");
    let binaries = variables.into_iter().filter(|(name, _)| name.to_str().is_some_and(names_binary));
    binaries.filter_map(|(name, path)| Some((name, layout.output(&layout.relative(Path::new(&path))?)))).collect()
}
