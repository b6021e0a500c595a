//! Hands a file to the rewriter for its format.

use anyhow::Result;

use super::interface::{CatalogSource, DebugSource, HashSource, LinkedFiles, Rewritten};
use super::{native, wasm};
use crate::formats::kind::Format;
use crate::formats::wasm::Outline;
use crate::formats::wasm::component::{Component, is_component};
use crate::model::function::{Function, Shape};
use crate::model::plan::Plan;
use crate::model::probe::Probe;

pub enum Artifact<'a> {
    Wasm(Box<Outline<'a>>),
    Component(Box<Component<'a>>),
    Elf(Box<native::Outline<'a>>),
}

/// An artifact for which the part of a rewrite that needs no plan is done.
pub enum Decoded<'a> {
    Wasm(Box<Outline<'a>>),
    Component(Box<Component<'a>>),
    Elf(Box<native::Decoded<'a>>),
}

impl<'a> Artifact<'a> {
    /// `debug_file` has the symbols of a stripped ELF file.
    pub fn open(format: Format, bytes: &'a [u8], debug_file: Option<&'a [u8]>) -> Result<Self> {
        Ok(match format {
            Format::Wasm if is_component(bytes) => Self::Component(Box::new(Component::read(bytes)?)),
            Format::Wasm => Self::Wasm(Box::new(Outline::read(bytes)?)),
            Format::Elf => Self::Elf(Box::new(native::Outline::read(bytes, debug_file)?)),
        })
    }

    /// Every function with code, in order of id. An instrumented file can be read too.
    pub fn functions(&self) -> Result<Vec<Function>> {
        match self {
            Self::Wasm(outline) => Ok(outline.functions()),
            Self::Component(component) => Ok(component.own_modules().flat_map(|(_, it)| it.functions()).collect()),
            Self::Elf(outline) => Ok(outline.functions()),
        }
    }

    /// The shape of each of [`Self::functions`].
    pub fn shapes(self) -> Result<Vec<Shape>> {
        match self {
            Self::Wasm(outline) => wasm::shapes(&outline),
            Self::Component(component) => wasm::component::shapes(&component),
            Self::Elf(outline) => Ok(outline.shapes()),
        }
    }

    pub fn decode(self, probe: Probe) -> Decoded<'a> {
        match self {
            Self::Wasm(outline) => Decoded::Wasm(outline),
            Self::Component(component) => Decoded::Component(component),
            Self::Elf(outline) => Decoded::Elf(Box::new(outline.decode(probe))),
        }
    }
}

impl Decoded<'_> {
    /// Applies the plan. Refuses an input that is already instrumented.
    pub fn rewrite(
        self,
        plan: &Plan,
        catalog: CatalogSource,
        debug: DebugSource,
        hash: HashSource,
        linked: &LinkedFiles,
    ) -> Result<Rewritten> {
        match self {
            Self::Wasm(outline) => wasm::rewrite(&outline, plan, catalog, hash, linked),
            Self::Component(component) => wasm::component::rewrite(&component, plan, catalog, hash),
            Self::Elf(decoded) => native::rewrite(*decoded, plan, catalog, debug),
        }
    }
}
