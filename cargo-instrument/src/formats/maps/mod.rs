//! The files written beside an output that say which function is which.

pub mod depfile;
mod digest;
pub mod emscripten;
pub mod shrunk;
mod write;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::formats::kind::Format;
use crate::io::files;
use crate::model::function::{FunctionId, Location, Shape};
use crate::model::probe::Probe;
pub use digest::Digest;
pub use write::{write_functions, write_labels};

pub const VERSION: u32 = 1;

/// What is added to an output's name to name the files beside it.
pub const SYMBOLS: &str = ".symbols.json";
pub const FUNCTIONS: &str = ".functions.json";
pub const LABELS: &str = ".labels.json";
pub const REMAP: &str = ".remap";
pub const LOADER: &str = ".mjs";
/// Under `lines`, for a wasm host that writes profiles without the loader.
pub const PROFILE_HEAD: &str = ".profile-head";
/// For an input that its own output replaces.
pub const ORIGINAL: &str = ".original";

/// What is added to the name of a shrunk module to name a file of its deferred functions, counted from 1.
pub fn rest(number: usize) -> String {
    if number == 1 { ".rest.wasm".to_owned() } else { format!(".rest{number}.wasm") }
}

/// How a loader starts, and what `--all-maps` writes in its place beside a native file.
pub const LOADER_OPENING: &str = "// Written by cargo-instrument.";
pub const NO_LOADER: &str = "// A native file needs no loader.\n";

/// `OUT.symbols.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SymbolMap {
    pub version: u32,
    pub format: Format,
    pub probe: Probe,
    pub input: FileIdentity,
    pub output: FileIdentity,
    /// In base64, the catalogs that the output's profiles may lack.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub catalogs: Vec<String>,
    pub functions: Vec<MappedFunction>,
}

/// Identifies a file by its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileIdentity {
    /// The file name, without folders.
    pub file: String,
    pub size: u64,
    /// BLAKE3, in hexadecimal.
    pub hash: String,
}

/// A function as the symbol map stores it: what became of it, and where it is before and after the rewrite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MappedFunction {
    pub id: FunctionId,
    pub name: String,
    pub symbol: String,
    pub aliases: Vec<String>,
    pub label: Option<String>,
    pub size: u64,
    pub status: Status,
    pub reason: Option<String>,
    pub before: Location,
    pub after: Location,
    /// For a local ELF symbol, the `STT_FILE` symbol that it follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// For a legacy Rust symbol, its name in DWARF, which holds the generic arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Instrumented,
    Skipped,
    Unselected,
}

impl SymbolMap {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?).with_context(|| format!("cannot read `{}`", path.display()))
    }

    /// Reads a map that this or an earlier release wrote.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let map = serde_json::from_str::<Self>(text);
        // A later version may well not fit our types, and its number is then the better explanation.
        let version = match &map {
            Ok(map) => map.version,
            Err(_) => serde_json::from_str::<Versioned>(text).map_or(VERSION, |it| it.version),
        };
        ensure!(
            version <= VERSION,
            "the symbol map has version {version}, and this release reads up to {VERSION}; update cargo-instrument"
        );
        ensure!(
            map.is_ok() || !shrunk::is_shrunk(text),
            "it is the symbol map of a shrunk module; give that of an instrumented one"
        );
        map.context("it is not a symbol map (`OUT.symbols.json`)")
    }
}
