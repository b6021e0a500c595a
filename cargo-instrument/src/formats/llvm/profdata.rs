//! Converts LLVM's binary profiles to text and back with the user's `llvm-profdata`.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use super::{Encoding, Kind};
use crate::io::message::{Listener, Message};

/// The `llvm-profdata` programs to try. A raw profile opens only in the LLVM release that wrote it.
pub struct Profdata {
    /// Searched for at the first conversion. The last one that worked is kept in front.
    programs: Option<Vec<PathBuf>>,
    listener: Listener<'static>,
}

impl Profdata {
    /// Uses the program that the user names, or else `$LLVM_PROFDATA`, or else whichever works.
    pub fn new(program: Option<PathBuf>, listener: Listener<'static>) -> Self {
        let variable = || std::env::var_os("LLVM_PROFDATA").filter(|value| !value.is_empty()).map(PathBuf::from);
        Self { programs: program.or_else(variable).map(|program| vec![program]), listener }
    }

    pub fn convert(
        &mut self,
        kind: Kind,
        input: &Path,
        encoding: Encoding,
        output: &Path,
        flags: &[OsString],
    ) -> Result<()> {
        let programs = self.programs.get_or_insert_with(|| [in_sysroot(), on_path()].concat());
        // llvm-profdata would take a name that starts with `-` for a flag.
        let input = std::path::absolute(input)?;
        let mut failures = String::new();
        for (position, program) in programs.iter().enumerate() {
            let mut command = Command::new(program);
            command.arg("merge").args((kind == Kind::Sample).then_some("--sample"));
            command
                .args((encoding == Encoding::Text).then_some("--text"))
                .arg(&input)
                .arg("-o")
                .arg(output)
                .args(flags);
            (self.listener)(Message::Verbose("Running", format!("{command:?}")));
            let failure = match command.output() {
                Ok(result) if result.status.success() => {
                    let warnings = String::from_utf8_lossy(&result.stderr);
                    for line in warnings.lines() {
                        (self.listener)(Message::Warning(format!("llvm-profdata: {line}")));
                    }
                    programs[..=position].rotate_right(1);
                    return Ok(());
                }
                Ok(result) => format!("{}\n{}", result.status, String::from_utf8_lossy(&result.stderr)),
                Err(error) => error.to_string(),
            };
            failures += &format!("\n  {}: {}", program.display(), failure.trim().replace('\n', "\n    "));
        }
        let problem = match programs.len() {
            0 => "`llvm-profdata` is neither in the Rust sysroot nor on PATH",
            _ => "`llvm-profdata` failed",
        };
        bail!(
            "{problem}{failures}\n  = help: a binary profile needs the llvm-profdata of its compiler: \
             run `rustup component add llvm-tools`, or name one with `--llvm-profdata`"
        )
    }
}

fn in_sysroot() -> Vec<PathBuf> {
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let Ok(result) = Command::new(rustc).args(["--print", "target-libdir"]).output() else { return Vec::new() };
    let libraries = PathBuf::from(String::from_utf8_lossy(&result.stdout).trim());
    let program = libraries.with_file_name("bin").join(format!("llvm-profdata{EXE_SUFFIX}"));
    Vec::from_iter((result.status.success() && program.is_file()).then_some(program))
}

/// `llvm-profdata`, and then Debian's `llvm-profdata-N` from the newest down.
fn on_path() -> Vec<PathBuf> {
    let rank = |program: &Path| match program.file_name()?.to_str()?.strip_suffix(EXE_SUFFIX)? {
        "llvm-profdata" => Some(u32::MAX),
        name => name.strip_prefix("llvm-profdata-")?.parse().ok(),
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&path).flat_map(std::fs::read_dir).flatten().flatten();
    let mut programs: Vec<_> = files.map(|file| file.path()).filter(|program| rank(program).is_some()).collect();
    programs.sort_by_key(|program| std::cmp::Reverse(rank(program)));
    let mut seen = std::collections::HashSet::new();
    programs.retain(|program| program.canonicalize().is_ok_and(|real| seen.insert(real)));
    programs
}
