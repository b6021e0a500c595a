//! The functions of an artifact, in terms that hold for every file format.
//!
//! [`Function`] is what the input file says. Later stages each add to it under a name of their own: a
//! `PlannedFunction` has the selection's decision, a `MappedFunction` the rewrite's result as the symbol map stores it,
//! and a `CatalogFunction` what a profile stores.

use serde::{Deserialize, Serialize};

/// A wasm function's index in the input module, or a native function's rank by address in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FunctionId(pub u32);

impl index_vec::Idx for FunctionId {
    fn from_usize(index: usize) -> Self {
        Self(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into a wasm module's functions, imports included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WasmIndex(pub u32);

/// A link-time virtual address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Address(pub u64);

// Addresses come from files that may be damaged, so their arithmetic wraps as the processor's does.
impl Address {
    pub fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }

    pub fn distance_from(self, origin: Self) -> i64 {
        (self - origin) as i64
    }

    pub fn align_up(self, alignment: u64) -> Self {
        self + self.0.wrapping_neg() % alignment.max(1)
    }
}

impl std::ops::Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl std::ops::Sub for Address {
    type Output = u64;

    fn sub(self, start: Self) -> u64 {
        self.0.wrapping_sub(start.0)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Where a function is in one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Location {
    /// `body` is the file offset of the body, just past its size field.
    Wasm {
        index: WasmIndex,
        #[serde(rename = "offset")]
        body: u64,
    },
    Native {
        address: Address,
    },
}

/// A function with code in the artifact. Imports have none, and a `.cold` part belongs to its parent.
#[derive(Clone, Debug)]
pub struct Function {
    pub id: FunctionId,
    /// The raw symbol.
    pub symbol: String,
    /// Its other raw symbols and export names.
    pub aliases: Vec<String>,
    /// Bytes of code, in all of its parts.
    pub size: u64,
    pub location: Location,
    /// Whether other modules can name it: a wasm export, or an ELF dynamic symbol.
    pub exported: bool,
    /// For a local ELF symbol, the `STT_FILE` symbol that it follows, which may be empty.
    pub unit: Option<String>,
}

/// What a function's code looks like, apart from where it was placed: evidence for matching two builds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// A hash of its instructions without the addresses and indices in them.
    pub hash: u64,
    /// The functions that it calls, jumps to or takes the address of, in code order.
    pub callees: Vec<FunctionId>,
}
