//! Finds what each function's code refers to.

use rayon::prelude::*;
use wasmparser::{FunctionBody, Operator, Result};

use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

#[derive(Default)]
pub struct Uses {
    /// With one entry for each call.
    pub calls: Vec<WasmIndex>,
    /// The functions that it takes a reference to.
    pub references: Vec<WasmIndex>,
    pub globals: Vec<u32>,
    /// The data segments that it reads.
    pub data: Vec<u32>,
    /// Whether it reads or drops a data or element segment.
    pub has_segments: bool,
    pub has_tail_calls: bool,
}

impl Uses {
    /// Those of every function, by index. An import has none.
    pub fn of_all(module: &Outline) -> Result<Vec<Self>> {
        let defined: Vec<_> = module.bodies.par_iter().map(Self::of).collect::<Result<_>>()?;
        Ok(module.imported_functions.iter().map(|_| Self::default()).chain(defined).collect())
    }

    fn of(body: &FunctionBody) -> Result<Self> {
        let mut uses = Self::default();
        let mut operators = body.get_operators_reader()?;
        while !operators.eof() {
            use Operator::*;
            match operators.read()? {
                Call { function_index } => uses.calls.push(WasmIndex(function_index)),
                ReturnCall { function_index } => {
                    uses.calls.push(WasmIndex(function_index));
                    uses.has_tail_calls = true;
                }
                ReturnCallIndirect { .. } | ReturnCallRef { .. } => uses.has_tail_calls = true,
                RefFunc { function_index } => uses.references.push(WasmIndex(function_index)),
                GlobalGet { global_index } | GlobalSet { global_index } => uses.globals.push(global_index),
                MemoryInit { data_index, .. }
                | ArrayNewData { array_data_index: data_index, .. }
                | ArrayInitData { array_data_index: data_index, .. } => {
                    uses.data.push(data_index);
                    uses.has_segments = true;
                }
                DataDrop { .. } | TableInit { .. } | ElemDrop { .. } | ArrayNewElem { .. } | ArrayInitElem { .. } => {
                    uses.has_segments = true;
                }
                _ => {}
            }
        }
        Ok(uses)
    }

    pub fn functions(&self) -> impl Iterator<Item = WasmIndex> {
        self.calls.iter().chain(&self.references).copied()
    }
}
