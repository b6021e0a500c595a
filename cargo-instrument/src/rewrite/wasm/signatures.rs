//! The parameters and results of a module's types and functions.

use wasmparser::{CompositeInnerType, FuncType, TypeRef};

use crate::formats::wasm::{Outline, TypeIndex};
use crate::model::function::WasmIndex;

pub struct Signatures {
    /// `None` for the type of a struct or an array.
    pub types: Vec<Option<FuncType>>,
    functions: Vec<TypeIndex>,
}

impl Signatures {
    pub fn read(outline: &Outline) -> wasmparser::Result<Self> {
        let mut types = Vec::new();
        for group in outline.types.clone().into_iter().flatten() {
            types.extend(group?.into_types().map(|ty| match ty.composite_type.inner {
                CompositeInnerType::Func(ty) => Some(ty),
                _ => None,
            }));
        }
        let imported = outline.imported_functions.iter().filter_map(|import| match import.ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => Some(TypeIndex(ty)),
            _ => None,
        });
        Ok(Self { types, functions: imported.chain(outline.function_types.iter().copied()).collect() })
    }

    pub fn of_type(&self, index: TypeIndex) -> Option<&FuncType> {
        self.types.get(index.0 as usize)?.as_ref()
    }

    pub fn of_function(&self, index: WasmIndex) -> Option<&FuncType> {
        self.of_type(self.type_of(index)?)
    }

    pub fn type_of(&self, function: WasmIndex) -> Option<TypeIndex> {
        self.functions.get(function.0 as usize).copied()
    }
}
