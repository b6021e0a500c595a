//! The description of a module's functions that makes a profile self-contained.

use serde::{Deserialize, Serialize};

use crate::formats::elf::debug_link::DebugId;
use crate::formats::wasm::download::Download;
use crate::model::blocks::{Block, Blocks};
use crate::model::function::{Address, Function, FunctionId, Shape};
use crate::model::names::polls::Poll;
use crate::model::source::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    /// The instrumented file's name.
    pub module: String,
    /// The hash of the input build. Ids mean the same only where this does.
    pub build: String,
    /// The selected functions, in the order of their counters.
    pub functions: Vec<CatalogFunction>,
    /// Of a wasm module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wasm: Option<Download>,
    #[serde(skip)]
    pub coverage: Option<Coverage>,
}

/// What the `lines` probe adds to a catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage {
    pub blocks: Blocks,
    pub source: Source,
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
    /// Whether it was not selected itself, and has probes only for the code that is inlined into it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// What it polls, if it is the body of an `async fn` or an `async` block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll: Option<Poll>,
    /// Tells apart generic instances that share a name, when builds are matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    /// For a native function that is named by its address, what tells the debug file that has its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debug_id: Option<DebugId>,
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
            host: false,
            file: None,
            line: None,
            poll: None,
            shape: None,
            debug_id: None,
        }
    }
}

impl Catalog {
    /// The length of a shard.
    pub fn counter_count(&self) -> usize {
        self.coverage.as_ref().map_or(self.functions.len(), |coverage| coverage.blocks.counters as usize)
    }
}

impl Coverage {
    /// The block of a function that holds an address.
    pub fn block_at(&self, host: FunctionId, address: Address) -> Option<&Block> {
        let blocks = &self.blocks.list;
        let after = blocks.partition_point(|block| (block.function, block.address) <= (host, address));
        blocks[..after].last().filter(|block| block.function == host && block.range().contains(&address))
    }
}
