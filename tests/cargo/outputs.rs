//! The outputs of a build are all replaced or all left, whatever goes wrong.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use support::{Run, assert_has, command, tool, tool_path};

use crate::project::Project;

const OUTPUTS: &str = "target/release/instrumented";
const BUILD: &str = "--release --bin app --example demo --functions app::step";

#[test]
fn a_full_disk_a_read_only_folder_and_an_interrupt_leave_every_old_output() {
    let project = Project::new("app");
    project.cargo(&format!("instrument {BUILD}")).succeeds();
    let shell = |script: &str| {
        let mut shell = command("unshare", &project.root);
        shell.args(["--map-root-user", "--mount", "bash", "-ec", script]).env("CARGO_INCREMENTAL", "0");
        shell.env("TOOL", tool_path()).env("OUTPUTS", OUTPUTS).succeeds()
    };
    shell("cp -r $OUTPUTS old");

    // Only the second of the two outputs is hindered.
    let hindrances = [
        ("mount -t tmpfs -o size=64k tmpfs $OUTPUTS/examples", "No space left"),
        ("mount --bind -o ro $OUTPUTS/examples $OUTPUTS/examples", "Read-only file system"),
    ];
    for (mount, cause) in hindrances {
        let script =
            format!("{mount}; if $TOOL {BUILD} --min-size 1; then exit 1; fi; ! ls -A $OUTPUTS/examples | grep '^[.]'");
        let error = shell(&script).stderr;
        assert_has(&error, "examples/demo");
        assert_has(&error, cause);
        shell("diff -r old $OUTPUTS");
    }

    // While a run seems to use the second output, the tool waits with all the new files staged.
    let in_use = std::fs::File::open(project.path("target/instrument/state/release/examples/demo/lock")).unwrap();
    in_use.lock_shared().unwrap();
    let mut waiting = command("env", &project.root);
    waiting.arg("--default-signal").arg(tool_path()).args(BUILD.split(' ')).args(["--min-size", "1"]);
    let mut waiting = waiting.env("CARGO_INCREMENTAL", "0").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Blocking waiting for a run of")));
    shell(&format!("kill -INT {}", waiting.id()));
    assert_eq!(waiting.wait().unwrap().signal(), Some(2));
    shell("diff -r old $OUTPUTS");

    let again = tool(&project.root).args(BUILD.split(' ')).env("CARGO_INCREMENTAL", "0").succeeds();
    assert_eq!(again.stderr.matches("Fresh").count(), 2, "{}", again.stderr);
}
