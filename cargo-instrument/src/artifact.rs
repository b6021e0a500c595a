//! Recognises an input file and hands it to the module for its format.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::function::{Function, Shape};
use crate::plan::Plan;
use crate::probe::{CatalogSource, Rewritten};
use crate::{native, wasm};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Wasm,
    Elf,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [0, b'a', b's', b'm', ..] => Ok(Self::Wasm),
            [0x7f, b'E', b'L', b'F', ..] => Ok(Self::Elf),
            _ => bail!("this is neither a wasm module nor an ELF file"),
        }
    }

    /// Every function with code, in order of id. An instrumented file can be read too.
    pub fn functions(self, bytes: &[u8]) -> Result<Vec<Function>> {
        match self {
            Self::Wasm => wasm::functions(bytes),
            Self::Elf => native::functions(bytes),
        }
    }

    /// The shape of each of [`Self::functions`].
    pub fn shapes(self, bytes: &[u8]) -> Result<Vec<Shape>> {
        match self {
            Self::Wasm => wasm::shapes(bytes),
            Self::Elf => native::shapes(bytes),
        }
    }

    /// Applies the plan. Refuses an input that is already instrumented.
    pub fn rewrite(self, bytes: &[u8], plan: &Plan, catalog: CatalogSource) -> Result<Rewritten> {
        match self {
            Self::Wasm => wasm::rewrite(bytes, plan, catalog),
            Self::Elf => native::rewrite(bytes, plan, catalog),
        }
    }
}
