//! Compiles the injected runtime, and finds the files that the executable embeds.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each target, with the flags that it alone needs.
const RUNTIME_TARGETS: [(&str, &[&str]); 2] = [
    ("x86_64-unknown-linux-gnu", &[]),
    // Outlined atomics are calls into a library that the runtime does not have.
    ("aarch64-unknown-linux-gnu", &["-Ctarget-feature=-outline-atomics"]),
];

/// Names another `rustc`, for the targets that the one which builds the tool lacks.
const OTHER_RUSTC: &str = "INSTRUMENT_RUNTIME_RUSTC";

fn main() {
    for input in ["build.rs", "runtime", "src/profile/layout.rs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed={OTHER_RUSTC}");
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    for (folder, variable) in [("rules", "RULES_DIR"), ("templates", "TEMPLATES_DIR")] {
        // Links bring these folders into the packaged crate. A checkout on Windows may hold no links.
        let linked = package.join(folder);
        let path = if linked.is_dir() { linked } else { package.join("..").join(folder) };
        println!("cargo::rustc-env={variable}={}", path.display());
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let compilers: Vec<OsString> = ["RUSTC", OTHER_RUSTC].into_iter().filter_map(env::var_os).collect();
    let mut table = String::new();
    for (target, flags) in RUNTIME_TARGETS {
        let object = out.join(format!("{target}.o"));
        match compilers.iter().find(|rustc| has_target(rustc, target)) {
            Some(rustc) => compile_runtime(rustc, target, flags, &object),
            // The tool still installs, and says what is missing when it is given a file for this target.
            None => std::fs::write(&object, []).expect("the output folder is writable"),
        }
        table += &format!("({target:?}, include_bytes!({:?})),", object.display().to_string());
    }
    std::fs::write(out.join("runtimes.rs"), format!("[{table}]")).expect("the output folder is writable");
}

fn has_target(rustc: &OsString, target: &str) -> bool {
    let output = Command::new(rustc).args(["--print", "target-libdir", "--target", target]).output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

fn compile_runtime(rustc: &OsString, target: &str, flags: &[&str], object: &Path) {
    let mut command = Command::new(rustc);
    command.args([
        "runtime/lib.rs",
        "--crate-name=runtime",
        "--crate-type=staticlib",
        "--edition=2024",
        "--target",
        target,
    ]);
    // One object file that needs no linker, no unwinder and no other symbol.
    command.args(["--emit=obj", "-Ccodegen-units=1", "-Copt-level=2", "-Cpanic=abort"]);
    // Every reference is relative to the code, with no table of addresses for a loader to fill in.
    command.args(["-Crelocation-model=pie", "-Crelro-level=off"]);
    // A signal handler may take a backtrace while the runtime runs.
    command.arg("-Cforce-unwind-tables");
    // Probes save the registers that the runtime's code can be seen to change, so keep it plain.
    command.args(["-Cno-vectorize-loops", "-Cno-vectorize-slp", "-Cjump-tables=no"]);
    let output = command.args(flags).arg("-o").arg(object).output().expect("rustc ran a moment ago");
    assert!(output.status.success(), "cannot compile the runtime:\n{}", String::from_utf8_lossy(&output.stderr));
}
