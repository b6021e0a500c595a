//! The files written beside an output that say which function is which.

use serde::{Deserialize, Serialize};

use crate::artifact::Format;
use crate::function::{Address, FunctionId, Shape, WasmIndex};
use crate::probe::Probe;

/// `OUT.symbols.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SymbolMap {
    pub version: u32,
    pub format: Format,
    pub probe: Probe,
    pub input: Build,
    pub output: Build,
    pub functions: Vec<MappedFunction>,
}

/// Identifies a file by its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The file name, without folders.
    pub file: String,
    pub size: u64,
    /// BLAKE3, in hexadecimal.
    pub hash: String,
}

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
    pub before: Place,
    pub after: Place,
    /// For a local ELF symbol, the `STT_FILE` symbol that it follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Instrumented,
    Skipped,
    Unselected,
}

/// Where a function is in the input or the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    /// `offset` is the file offset of the body, just past its size field.
    Wasm {
        index: WasmIndex,
        offset: u64,
    },
    Native {
        address: Address,
    },
}

impl SymbolMap {
    /// Reads a map that this or an earlier release wrote.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(serde_json::from_str(text)?)
    }
}
