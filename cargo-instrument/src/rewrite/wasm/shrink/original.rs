//! The module that is being shrunk, with what has been found out about it.

use anyhow::{Context, Result};
use wasmparser::{FuncType, TypeRef};

use super::entities::Entities;
use super::uses::Uses;
use crate::formats::wasm::{Outline, TypeIndex};
use crate::model::function::WasmIndex;
use crate::rewrite::wasm::signatures::Signatures;
use crate::rewrite::wasm::validate::INVALID;

pub struct Original<'a> {
    pub outline: &'a Outline<'a>,
    pub entities: Entities<'a>,
    pub signatures: Signatures,
    /// The functions that something outside the code refers to.
    pub roots: Vec<WasmIndex>,
    uses: Vec<Uses>,
}

impl<'a> Original<'a> {
    pub fn read(outline: &'a Outline<'a>, signatures: Signatures) -> Result<Self> {
        let entities = Entities::read(outline).context(INVALID)?;
        let roots = entities.roots(outline).context(INVALID)?;
        Ok(Self { outline, entities, signatures, roots, uses: Uses::of_all(outline).context(INVALID)? })
    }

    /// Every function, imports included.
    pub fn functions(&self) -> impl Iterator<Item = WasmIndex> + use<> {
        (0..self.uses.len() as u32).map(WasmIndex)
    }

    pub fn uses(&self, function: WasmIndex) -> &Uses {
        &self.uses[function.0 as usize]
    }

    pub fn is_import(&self, function: WasmIndex) -> bool {
        (function.0 as usize) < self.outline.imported_functions.len()
    }

    pub fn type_of(&self, function: WasmIndex) -> TypeIndex {
        let imports = &self.outline.imported_functions;
        match imports.get(function.0 as usize).map(|import| import.ty) {
            Some(TypeRef::Func(ty) | TypeRef::FuncExact(ty)) => TypeIndex(ty),
            _ => self.outline.function_types[function.0 as usize - imports.len()],
        }
    }

    pub fn signature(&self, function: WasmIndex) -> &FuncType {
        self.signatures.of_function(function).expect("the module is valid")
    }

    /// The index of the link table, in the first download and in each rest file: it follows the program's own tables.
    pub fn link_table(&self) -> u32 {
        self.entities.table_types.len() as u32
    }

    /// Marks the `roots` and all that their code leads to, without entering a function that `enter` turns down.
    pub fn reach(&self, roots: impl IntoIterator<Item = WasmIndex>, enter: impl Fn(WasmIndex) -> bool) -> Marks {
        let mut reached = Marks(vec![false; self.uses.len()]);
        let mut pending = Vec::from_iter(roots);
        while let Some(function) = pending.pop() {
            if !std::mem::replace(&mut reached.0[function.0 as usize], true) && enter(function) {
                pending.extend(self.uses(function).functions());
            }
        }
        reached
    }

    pub fn mark(&self, functions: impl IntoIterator<Item = WasmIndex>) -> Marks {
        self.reach(functions, |_| false)
    }
}

/// A set of functions.
pub struct Marks(Vec<bool>);

impl Marks {
    pub fn has(&self, function: WasmIndex) -> bool {
        self.0[function.0 as usize]
    }
}
