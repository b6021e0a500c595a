//! How the injected runtime is compiled. `build.rs` compiles this file too.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

/// Names another `rustc`, for the targets that the usual one lacks.
pub const OTHER_RUSTC: &str = "INSTRUMENT_RUNTIME_RUSTC";

/// Compiles `runtime/lib.rs` below `package`. Returns false if no compiler has the target.
pub fn compile(package: &Path, target: &str, object: &Path) -> io::Result<bool> {
    let usual = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let mut compilers = std::iter::once(usual).chain(std::env::var_os(OTHER_RUSTC));
    let Some(rustc) = compilers.find(|rustc| has_target(rustc, target)) else { return Ok(false) };
    let mut command = Command::new(rustc);
    command.arg(package.join("runtime/lib.rs")).args(["--crate-name=runtime", "--edition=2024", "--target", target]);
    // One object file that needs no linker, no unwinder and no other symbol.
    command.args(["--crate-type=staticlib", "--emit=obj", "-Ccodegen-units=1", "-Copt-level=2", "-Cpanic=abort"]);
    // Every reference is relative to the code, with no table of addresses for a loader to fill in.
    command.args(["-Crelocation-model=pie", "-Crelro-level=off"]);
    // A signal handler may take a backtrace while the runtime runs.
    command.arg("-Cforce-unwind-tables");
    // Probes save the registers that the runtime's code can be seen to change, so keep it plain.
    command.args(["-Cno-vectorize-loops", "-Cno-vectorize-slp", "-Cjump-tables=no"]);
    // Outlined atomics are calls into a library that the runtime does not have.
    command.args(target.starts_with("aarch64").then_some("-Ctarget-feature=-outline-atomics"));
    let output = command.arg("-o").arg(object).output()?;
    if output.status.success() { Ok(true) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr))) }
}

fn has_target(rustc: &OsString, target: &str) -> bool {
    let output = Command::new(rustc).args(["--print", "target-libdir", "--target", target]).output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}
