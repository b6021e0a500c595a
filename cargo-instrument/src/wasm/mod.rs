//! The wasm rewriter.

use anyhow::{Result, bail};

use crate::function::{Function, Shape};
use crate::plan::Plan;
use crate::probe::{CatalogSource, Rewritten};

pub fn functions(_bytes: &[u8]) -> Result<Vec<Function>> {
    bail!("not implemented")
}

pub fn shapes(_bytes: &[u8]) -> Result<Vec<Shape>> {
    bail!("not implemented")
}

pub fn rewrite(_bytes: &[u8], _plan: &Plan, _catalog: CatalogSource) -> Result<Rewritten> {
    bail!("not implemented")
}
