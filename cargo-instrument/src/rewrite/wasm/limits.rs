//! The limits of the WebAssembly JavaScript API, which every engine enforces.

use std::ops::Range;

use anyhow::{Result, ensure};
use wasmparser::FunctionBody;

use super::splice::Additions;
use crate::formats::wasm::Outline;
use crate::model::function::FunctionId;
use crate::rewrite::interface::Skip;

/// This is no engine's limit. A counter's increments take over 20 bytes, so more would near the limit on a module's size.
pub const MAX_BLOCK_COUNTERS: usize = 32_000_000;
const MAX_GLOBALS: usize = 1_000_000;
/// The most that a probe adds besides its counters.
const OTHER_GLOBALS: usize = 5;
const MAX_MODULE_SIZE: usize = 1 << 30;
const MAX_FUNCTION_SIZE: usize = 7_654_321;
const MAX_LOCALS: u64 = 50_000;
/// The parameters count as locals, and this is the most that a function can have.
const MAX_PARAMETERS: u64 = 1_000;

pub fn check_input(outline: &Outline) -> Result<()> {
    ensure!(outline.bytes.len() <= MAX_MODULE_SIZE, "the module is larger than 1 GiB, the most that engines load");
    Ok(())
}

/// How many counters can be globals.
pub fn free_globals(module: &Outline) -> usize {
    (MAX_GLOBALS - OTHER_GLOBALS).saturating_sub(module.globals as usize)
}

/// How much a module has of each thing that engines limit.
pub struct Totals {
    bytes: usize,
    functions: usize,
    imports: usize,
    exports: usize,
    memories: usize,
    data_segments: usize,
}

impl Totals {
    pub fn of(module: &Outline) -> Self {
        Self {
            bytes: module.bytes.len(),
            functions: module.imported_functions.len() + module.bodies.len(),
            imports: module.imports,
            exports: module.exports.len(),
            memories: module.memories as usize,
            data_segments: module.data_segments,
        }
    }

    /// The totals after splicing, which gave a module of `bytes`.
    pub fn with(self, additions: &Additions, bytes: usize) -> Self {
        Self {
            bytes,
            functions: self.functions + (additions.imports.count + additions.code.count) as usize,
            imports: self.imports + additions.imports.count as usize,
            exports: self.exports + additions.exports.count as usize,
            memories: self.memories + additions.memories.count as usize,
            data_segments: self.data_segments + additions.data.count as usize,
        }
    }

    fn beside_limits(&self) -> [(&'static str, usize, usize); 6] {
        [
            ("bytes", self.bytes, MAX_MODULE_SIZE),
            ("functions", self.functions, 1_000_000),
            ("imports", self.imports, 100_000),
            ("exports", self.exports, 100_000),
            ("memories", self.memories, 100),
            ("data segments", self.data_segments, 100_000),
        ]
    }
}

/// Refuses an output that crosses a limit which the input kept to.
pub fn check_output(input: &Totals, output: &Totals) -> Result<()> {
    for ((what, before, limit), (_, after, _)) in input.beside_limits().into_iter().zip(output.beside_limits()) {
        ensure!(
            after <= limit || before > limit,
            "the probes would take the module past the {limit} {what} that engines allow"
        );
    }
    Ok(())
}

fn too_large() -> String {
    format!("its probe would take it past the {MAX_FUNCTION_SIZE} bytes that engines allow a function")
}

/// The functions that their counters have pushed past the limit on size. `bodies` are the spliced ones.
pub fn grown_too_large(input: &Outline, bodies: &[Range<usize>]) -> Vec<Skip> {
    (input.indexed_bodies().zip(bodies))
        .filter(|((_, before), after)| after.len() > MAX_FUNCTION_SIZE.max(before.range().len()))
        .map(|((index, _), _)| Skip { function: FunctionId(index.0), reason: too_large() })
        .collect()
}

/// The functions that their probes have pushed past a limit.
pub fn oversized(input: &Outline, output: &Outline) -> Vec<Skip> {
    let skip_reason = |before: &FunctionBody, after: &FunctionBody| {
        let locals = declared_locals(after);
        if after.range().len() > MAX_FUNCTION_SIZE {
            Some(too_large())
        } else if locals + MAX_PARAMETERS > MAX_LOCALS && locals > declared_locals(before) {
            Some(format!("its probe could take it past the {MAX_LOCALS} locals that engines allow a function"))
        } else {
            None
        }
    };
    input
        .indexed_bodies()
        .zip(&output.bodies)
        .filter_map(|((index, before), after)| {
            Some(Skip { function: FunctionId(index.0), reason: skip_reason(before, after)? })
        })
        .collect()
}

/// A damaged body is reported when it is decoded.
pub fn declared_locals(body: &FunctionBody) -> u64 {
    body.get_locals_reader().into_iter().flatten().map_while(Result::ok).map(|(count, _)| u64::from(count)).sum()
}
