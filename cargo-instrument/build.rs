//! Finds the files that the executable embeds.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    for (folder, variable) in [("rules", "RULES_DIR"), ("templates", "TEMPLATES_DIR")] {
        // Links bring these folders into the packaged crate. A checkout on Windows may hold no links.
        let linked = package.join(folder);
        let path = if linked.is_dir() { linked } else { package.join("..").join(folder) };
        println!("cargo::rustc-env={variable}={}", path.display());
    }
}
