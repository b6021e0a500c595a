//! Compiles the injected runtime, and finds the files that the executable embeds.

#[path = "src/rewrite/runtime_object/recipe.rs"]
mod recipe;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const RUNTIME_TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];
/// The one file outside `runtime/` that the runtime is made of.
const LAYOUT: &str = "src/formats/profile/layout.rs";

fn main() -> io::Result<()> {
    for input in ["runtime", LAYOUT] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed={}", recipe::OTHER_RUSTC);
    // The layout of a profile derives more here than in the runtime, which has no dependencies.
    println!("cargo::rustc-cfg=host");
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    for (folder, variable) in [("rules", "RULES_DIR"), ("templates", "TEMPLATES_DIR")] {
        // Links bring these folders into the packaged crate. A checkout on Windows may hold no links.
        let linked = package.join(folder);
        let path = if linked.is_dir() { linked } else { package.join("..").join(folder) };
        println!("cargo::rustc-env={variable}={}", path.display());
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut objects = Vec::new();
    for target in RUNTIME_TARGETS {
        let object = out.join(format!("{target}.o"));
        if recipe::compile(&package, target, &object)
            .unwrap_or_else(|error| panic!("cannot compile the runtime:\n{error}"))
        {
            objects.push((target.to_owned(), object));
        }
    }
    embed(&out.join("objects.rs"), objects)?;

    let mut sources = vec![LAYOUT.to_owned()];
    let mut folders = vec!["runtime".to_owned()];
    while let Some(folder) = folders.pop() {
        for file in fs::read_dir(package.join(&folder))? {
            let name = format!("{folder}/{}", file?.file_name().display());
            if package.join(&name).is_dir() {
                folders.push(name);
            } else if name.ends_with(".rs") {
                sources.push(name);
            }
        }
    }
    sources.sort();
    embed(&out.join("sources.rs"), sources.into_iter().map(|name| (name.clone(), package.join(name))))
}

/// Writes an array of each name with its file's bytes.
fn embed(array: &Path, files: impl IntoIterator<Item = (String, PathBuf)>) -> io::Result<()> {
    let rows =
        files.into_iter().map(|(name, path)| format!("({name:?}, include_bytes!({:?})),", path.display().to_string()));
    fs::write(array, format!("[{}]", rows.collect::<String>()))
}
