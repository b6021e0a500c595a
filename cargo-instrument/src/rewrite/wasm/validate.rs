//! Validates a module that walrus, which validates what it decodes, does not see.

use anyhow::{Context, Result};
use rayon::prelude::*;
use wasmparser::{FuncToValidate, FuncValidatorAllocations, Parser, ValidPayload, Validator, WasmFeatures};

pub const INVALID: &str = "this wasm module is invalid, or uses a proposal that cannot be rewritten, \
                           such as stack switching, custom page sizes or compact imports";

/// Validates all of a component but the code of its functions.
pub fn structure(component: &[u8]) -> Result<()> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    Ok(Parser::new(0).parse_all(component).try_for_each(|payload| validator.payload(&payload?).map(drop))?)
}

/// Takes the same proposals as walrus, so that every probe takes the same modules.
pub fn validate(module: &[u8]) -> Result<()> {
    let features = WasmFeatures::default() | WasmFeatures::LEGACY_EXCEPTIONS | WasmFeatures::WIDE_ARITHMETIC;
    let mut validator = Validator::new_with_features(features);
    let mut parser = Parser::new(0);
    parser.set_features(features);
    let mut functions = Vec::new();
    for payload in parser.parse_all(module) {
        if let ValidPayload::Func(function, body) = validator.payload(&payload.context(INVALID)?).context(INVALID)? {
            functions.push((function, body));
        }
    }
    let check = |spare: &mut FuncValidatorAllocations, (function, body): (FuncToValidate<_>, _)| {
        let mut validator = function.into_validator(std::mem::take(spare));
        let outcome = validator.validate(&body);
        *spare = validator.into_allocations();
        outcome.err()
    };
    let error = functions.into_par_iter().map_init(Default::default, check).find_map_first(|error| error);
    error.map_or(Ok(()), Err).context(INVALID)
}
