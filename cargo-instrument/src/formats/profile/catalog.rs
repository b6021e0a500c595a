//! The description of a module's functions that makes a profile self-contained.

use serde::{Deserialize, Serialize};

use crate::model::function::{Function, FunctionId, Shape};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    /// The instrumented file's name.
    pub module: String,
    /// The hash of the input build. Ids mean the same only where this does.
    pub build: String,
    /// The selected functions, in the order of their counters.
    pub functions: Vec<CatalogFunction>,
}

/// A selected function as a profile stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogFunction {
    pub id: FunctionId,
    pub name: String,
    pub symbol: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// For a local ELF symbol, its rank by address among the local symbols of its name, from 1. BOLT names it so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<u32>,
    pub label: String,
    pub size: u64,
    /// Why it has no probe, and so no count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// Whether DWARF shows copies of it inlined elsewhere, which are not counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Tells apart generic instances that share a name, when builds are matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
}

impl CatalogFunction {
    /// With what the symbol table alone says.
    pub fn new(function: &Function, name: String, label: String) -> Self {
        Self {
            id: function.id,
            name,
            symbol: function.symbol.clone(),
            aliases: function.aliases.clone(),
            local: None,
            label,
            size: function.size,
            skipped: None,
            inlined: false,
            file: None,
            line: None,
            shape: None,
        }
    }
}

impl Catalog {
    /// The form that a profile stores.
    pub fn compress(&self) -> Vec<u8> {
        let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut json = std::io::BufWriter::with_capacity(1 << 16, gzip);
        serde_json::to_writer(&mut json, self).expect("a catalog is plain data");
        json.into_inner().ok().and_then(|gzip| gzip.finish().ok()).expect("memory takes any write")
    }
}
