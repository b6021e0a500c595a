//! The CMake and Bazel rules and the Vite plugin of the repository's `rules/` folder, and the lines that bring them into a build.

mod carried;
mod install;

use std::path::Path;

use anyhow::{Result, bail, ensure};

pub use self::carried::{carry, nearest_manifest};
pub use self::install::{Change, File, install};
use crate::formats::javascript::template;
use crate::io::files::slashed;

/// The configuration that is carried over from Cargo.toml.
pub const CONFIG: &str = "instrument.toml";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum BuildSystem {
    Bazel,
    Cmake,
    Vite,
}

macro_rules! embed {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!(env!("RULES_DIR"), "/", $folder, "/", $name)))),*]
    };
}

const BAZEL: &[(&str, &str)] =
    embed!("bazel": "BUILD.bazel", "defs.bzl", "extensions.bzl", "launcher.sh.tpl", "toolchain.bzl");
const CMAKE: &[(&str, &str)] = embed!("cmake": "CargoInstrument.cmake", "CargoInstrumentConfig.cmake",
    "CargoInstrumentRewrite.cmake.in", "CargoInstrumentTests.cmake", "FindCargoInstrument.cmake");
const VITE: &[(&str, &str)] = embed!("vite": "copies.mjs", "imports.mjs", "index.d.mts", "index.mjs", "receiver.mjs");

impl BuildSystem {
    /// The rules, to be written into `folder`.
    pub fn files(self, folder: &Path) -> Result<Vec<File>> {
        let embedded = match self {
            Self::Bazel => {
                ensure!(
                    !folder.join("BUILD").is_file(),
                    "`{}` has a BUILD file, which the rules' BUILD.bazel would hide; choose a folder of their own",
                    folder.display()
                );
                BAZEL
            }
            Self::Cmake => CMAKE,
            Self::Vite => &[VITE, &[("courier.mjs", template!("loader/courier.mjs"))]].concat(),
        };
        // A checkout on Windows may have given the files CRLF, which the launcher's shell cannot read.
        Ok(embedded.iter().map(|&(name, text)| File { name, text: text.replace("\r\n", "\n") }).collect())
    }

    /// What to add to the build for rules in `folder`, which is absolute and normalised, like `current`.
    pub fn usage(self, folder: &Path, current: &Path, has_config: bool) -> Result<String> {
        let marker = match self {
            Self::Bazel => "MODULE.bazel",
            Self::Cmake => "CMakeLists.txt",
            Self::Vite => "package.json",
        };
        let root = folder.ancestors().find(|ancestor| ancestor.join(marker).is_file()).unwrap_or(current);
        let within = folder.strip_prefix(root).ok().map(slashed);
        match (self, within) {
            (Self::Bazel, Some(package)) => bazel_usage(&package, has_config),
            (Self::Bazel, None) => {
                bail!("`{}` is in no Bazel workspace: no MODULE.bazel is above it", folder.display())
            }
            (Self::Vite, _) => vite_usage(&pathdiff::diff_paths(folder, root).unwrap_or_else(|| folder.to_owned())),
            (Self::Cmake, Some(within)) => {
                let separator = if within.is_empty() { "" } else { "/" };
                Ok(cmake_usage(&format!("${{CMAKE_CURRENT_LIST_DIR}}{separator}{}", cmake_escape(&within)), has_config))
            }
            (Self::Cmake, None) => Ok(cmake_usage(&cmake_escape(&slashed(folder)), has_config)),
        }
    }
}

fn bazel_usage(package: &str, has_config: bool) -> Result<String> {
    if let Some(bad) = package.chars().find(|&c| c.is_control() || matches!(c, ':' | '\\')) {
        bail!("`{package}` cannot be a Bazel package, because of the {bad:?} in it");
    }
    let package = package.replace('"', "\\\"");
    let selection =
        if has_config { format!("config = \"//{package}:{CONFIG}\"") } else { "probe = \"count\"".to_owned() };
    Ok(format!(
        r#"# In MODULE.bazel:
cargo_instrument = use_extension("//{package}:extensions.bzl", "cargo_instrument")
use_repo(cargo_instrument, "cargo_instrument_host")
register_toolchains("@cargo_instrument_host//:all")

# In the BUILD file that has your target `app`:
load("//{package}:defs.bzl", "instrumented_binary")
instrumented_binary(name = "app_instrumented", binary = ":app", {selection})
"#
    ))
}

fn vite_usage(folder: &Path) -> Result<String> {
    let start = if folder.is_absolute() || folder.starts_with("..") { "" } else { "./" };
    let plugin = serde_json::to_string(&format!("{start}{}", slashed(&folder.join("index.mjs"))))?;
    Ok(format!(
        r"// In vite.config.js, add `instrument()` to the plugins:
import instrument from {plugin};
export default {{ plugins: [instrument()] }};
"
    ))
}

fn cmake_usage(folder: &str, has_config: bool) -> String {
    let config = if has_config { format!(" CONFIG \"{folder}/{CONFIG}\"") } else { String::new() };
    format!(
        r#"# In CMakeLists.txt, after your target `app`:
include("{folder}/CargoInstrument.cmake")
instrument_target(app{config})
"#
    )
}

/// Escapes text for a quoted argument.
fn cmake_escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$")
}
