//! Runs a rewritten wasm module under Node.

use std::path::Path;
use std::process::Command;

use crate::formats::javascript::template;

/// The command that runs a rewritten WASI command, or a module's `main`, with the loader beside it. Further arguments
/// go to the program, and the command exits as the program does.
pub fn command(module: &Path) -> Command {
    let mut command = Command::new("node");
    // Node calls its WASI support experimental, on the program's stderr.
    command.args(["--no-warnings", "--input-type=module", "--eval", template!("run-wasm.mjs"), "--"]).arg(module);
    command
}
