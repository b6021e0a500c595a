//! One fuzzer for all of the tool's inputs. `FUZZ_TARGET` names the target; docs/fuzzing.md has the rest.

#![cfg_attr(feature = "libfuzzer", no_main)]

#[cfg(feature = "libfuzzer")]
mod engine;
mod targets;

/// Lists the targets, or sets up one input in the current folder and prints the arguments that it was run with.
#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    match std::env::args_os().nth(1) {
        None => targets::ALL.iter().for_each(|target| println!("{}", target.name)),
        Some(path) => println!("{}", targets::chosen().prepare(&std::fs::read(path)?).unwrap_or_default().join(" ")),
    }
    Ok(())
}
