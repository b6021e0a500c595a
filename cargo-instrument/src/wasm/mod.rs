//! The wasm rewriter.

mod outline;
mod shape;

use anyhow::{Result, bail};

use self::outline::Outline;
use crate::function::{Function, Shape};
use crate::plan::Plan;
use crate::probe::{CatalogSource, Rewritten};

pub fn functions(bytes: &[u8]) -> Result<Vec<Function>> {
    Ok(Outline::read(bytes)?.functions())
}

pub fn shapes(bytes: &[u8]) -> Result<Vec<Shape>> {
    shape::shapes(&Outline::read(bytes)?)
}

/// The name section's function names by index, those of imports included.
pub fn names(bytes: &[u8]) -> Result<std::collections::HashMap<u32, &str>> {
    Ok(Outline::read(bytes)?.names)
}

pub fn rewrite(_bytes: &[u8], _plan: &Plan, _catalog: CatalogSource) -> Result<Rewritten> {
    bail!("not implemented")
}
