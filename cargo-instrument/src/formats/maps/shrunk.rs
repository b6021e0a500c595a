//! `OUT.symbols.json` as `shrink` writes it: where each of the input's functions is in the output's files.

use std::io::Write;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::FileIdentity;
use super::write::write_lines;
use crate::formats::kind::Format;
use crate::model::function::{FunctionId, Location};
use crate::model::shrink::{Body, Reason, Unused};

#[derive(Debug, Serialize, Deserialize)]
pub struct ShrunkMap {
    pub version: u32,
    pub format: Format,
    /// Only this kind of symbol map has this field.
    pub unused: Unused,
    pub input: FileIdentity,
    pub output: FileIdentity,
    pub rest: Vec<FileIdentity>,
    /// The functions that `shrink` added, other than stubs.
    pub helpers: Vec<Body>,
    pub functions: Vec<ShrunkFunction>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShrunkFunction {
    pub id: FunctionId,
    pub name: String,
    pub symbol: String,
    pub label: String,
    pub size: u64,
    pub status: ShrunkStatus,
    pub reason: Reason,
    pub before: Location,
    /// Its code, unless it is removed.
    pub after: Option<Body>,
    /// What stands for it in the first download.
    pub stub: Option<Body>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShrunkStatus {
    Kept,
    Deferred,
    Removed,
}

impl ShrunkMap {
    /// `None` for any other text, such as the symbol map of an instrumented file.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        let map = is_shrunk(text).then(|| serde_json::from_str::<Self>(text).ok())?;
        let map = map.filter(|map| map.version <= super::VERSION);
        Some(map.context("the symbol map is damaged, or of a later release of cargo-instrument"))
    }

    pub fn write(mut self, out: &mut dyn Write) -> Result<()> {
        let functions = std::mem::take(&mut self.functions);
        let head = serde_json::to_string(&self)?;
        out.write_all(head.strip_suffix("]}").expect("`functions` is the last field").as_bytes())?;
        write_lines(out, &functions, "]}", |line, function| Ok(serde_json::to_writer(line, function)?))
    }
}

pub(super) fn is_shrunk(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Kind {
        unused: Option<Unused>,
    }
    serde_json::from_str::<Kind>(text).is_ok_and(|kind| kind.unused.is_some())
}
