//! The limits of the WebAssembly JavaScript API, which every engine enforces.

use anyhow::{Result, ensure};
use wasmparser::FunctionBody;

use crate::formats::wasm::Outline;
use crate::model::function::FunctionId;
use crate::rewrite::interface::Skip;

pub const MAX_GLOBALS: usize = 1_000_000;
const MAX_MODULE_SIZE: usize = 1 << 30;
const MAX_FUNCTION_SIZE: usize = 7_654_321;
const MAX_LOCALS: u64 = 50_000;
/// The parameters count as locals, and this is the most that a function can have.
const MAX_PARAMETERS: u64 = 1_000;

pub fn check_input(outline: &Outline) -> Result<()> {
    ensure!(outline.bytes.len() <= MAX_MODULE_SIZE, "the module is larger than 1 GiB, the most that engines load");
    Ok(())
}

/// Refuses an output that crosses a limit which the input kept to.
pub fn check_output(input: &Outline, output: &Outline) -> Result<()> {
    let measures = |module: &Outline| {
        [
            ("bytes", module.bytes.len(), MAX_MODULE_SIZE),
            ("functions", module.imported_functions.len() + module.bodies.len(), 1_000_000),
            ("imports", module.imports, 100_000),
            ("exports", module.exports.len(), 100_000),
            ("data segments", module.data_segments, 100_000),
        ]
    };
    for ((what, before, limit), (_, after, _)) in measures(input).into_iter().zip(measures(output)) {
        ensure!(
            after <= limit || before > limit,
            "the probes would take the module past the {limit} {what} that engines allow"
        );
    }
    Ok(())
}

/// The functions that their probes have pushed past a limit.
pub fn oversized(input: &Outline, output: &Outline) -> Vec<Skip> {
    let skip_reason = |before: &FunctionBody, after: &FunctionBody| {
        let locals = declared_locals(after);
        if after.range().len() > MAX_FUNCTION_SIZE {
            Some(format!("its probe would take it past the {MAX_FUNCTION_SIZE} bytes that engines allow a function"))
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
