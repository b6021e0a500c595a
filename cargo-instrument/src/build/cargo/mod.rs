//! Everything that knows cargo: its flags, building through it, and running what it built.
//!
//! Cargo's own artifacts are only ever read. A build that must differ from the user's goes to a private target folder.

mod artifact;
mod bindgen;
mod build;
mod comparison;
mod execution;
mod flags;
mod goal;
mod hooks;
mod invoke;
mod launch;
mod layout;
mod linked;
mod misplaced;
mod needs;
mod outputs;
mod project;
mod recorder;
mod runner;
mod runs;
mod rustc;
mod settings;
mod wrapper;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
pub use bindgen::Bindings;
pub use build::CargoBuild;
pub use execution::{Execution, Finished};
pub use flags::{Flags, Verbosity};
pub use goal::Goal;
pub use invoke::{Console, Failed};
pub use outputs::{Freshness, Update, commit};
pub use runs::last_run_folder;

/// Does the job of a runner or a rustc wrapper, if cargo started this process as one. `is_command` says whether the
/// first argument is one of the tool's own, as it is when a build script uses the tool.
pub fn serve(
    args: &[OsString],
    is_command: impl Fn(&OsString) -> bool,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Option<Result<ExitCode>> {
    let (first, rest) = args.split_first()?;
    if first == recorder::ARGUMENT {
        return Some(recorder::record(rest, stdout));
    }
    if first == runner::ARGUMENT {
        return Some(runner::run(rest));
    }
    (wrapper::is_requested() && !is_command(first)).then(|| wrapper::wrap(args, stderr))
}
