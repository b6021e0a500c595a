//! Refuses, before it is decoded, a module that would take time or memory out of proportion to its size. Compilers stay
//! far below these limits, which docs/limits.md states.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use wasmparser::{BlockType, Catch, FuncType, FunctionBody, Operator};

use super::limits::declared_locals;
use super::signatures::Signatures;
use crate::formats::wasm::{Outline, TypeIndex};
use crate::model::function::WasmIndex;

/// Code that walrus decodes takes about 60 times its size. Offsets in spliced code must fit in 32 bits.
const MAX_CODE_SIZE: usize = 256 << 20;
/// A `switch` nests once for each case, and V8 allows a `br_table` 65,520 of them.
const MAX_DEPTH: u64 = 250_000;
/// walrus finds a branch's target by a search through the blocks that it leaves.
const MAX_BLOCKS_LEFT: u64 = 20_000_000_000;
/// walrus searches the types once for each function.
const MAX_TYPE_SEARCH: u64 = 100_000_000_000;
/// How many locals and other values a module may declare beyond one for every two of its bytes. Five bytes can declare
/// 50,000 locals, and each takes memory once decoded. Real code uses most of its locals, so it stays below this.
const SPARE_VALUES: u64 = 2_000_000;
/// A smaller function cannot nest deep enough to matter, so most code need not be read.
const LARGE_BODY: usize = 16 << 10;
/// A two-byte instruction can name a type with 1,000 parameters or results, and each takes memory once decoded. A
/// type with at most this many costs no more than an ordinary instruction, and is not charged.
const NARROW: u64 = 32;

/// `by_walrus` says whether walrus will decode the code. Validating and splicing cost less, and need fewer limits.
pub fn check(outline: &Outline, signatures: &Signatures, by_walrus: bool) -> Result<()> {
    let code = outline.code_size();
    ensure!(code <= MAX_CODE_SIZE, "the module has more than {} MiB of code, the limit", MAX_CODE_SIZE >> 20);

    let (types, functions) = (signatures.types.len() as u64, outline.bodies.len() as u64);
    ensure!(
        !by_walrus || types * functions <= MAX_TYPE_SEARCH,
        "the module has {types} types and {functions} functions, and the limit on their product is {MAX_TYPE_SEARCH}"
    );

    let has_wide_type =
        signatures.types.iter().flatten().any(|ty| (ty.params().len() + ty.results().len()) as u64 > NARROW);
    let arities = Arities::new(outline, signatures);
    let cost = |(index, body): (WasmIndex, &FunctionBody)| {
        let values = arities.of_function(index).parameters + declared_locals(body);
        let mut cost = Cost { values, ..Cost::default() };
        if has_wide_type || by_walrus && body.range().len() >= LARGE_BODY {
            cost.add_code(body, &arities).with_context(|| format!("cannot decode function {}", index.0))?;
        }
        Ok(cost)
    };
    let costs: Vec<Result<Cost>> = Vec::from_iter(outline.indexed_bodies()).into_par_iter().map(cost).collect();
    let (mut values, mut blocks_left) = (0, 0);
    for cost in costs {
        let cost = cost?;
        (values, blocks_left) = (cost.values.saturating_add(values), cost.blocks_left.saturating_add(blocks_left));
    }
    let allowed = SPARE_VALUES + outline.bytes.len() as u64 / 2;
    ensure!(
        values <= allowed,
        "the module declares {values} locals, parameters and results, and the limit at its size is {allowed}"
    );
    ensure!(
        blocks_left <= MAX_BLOCKS_LEFT,
        "the module's branches leave {blocks_left} blocks in all, and the limit is {MAX_BLOCKS_LEFT}"
    );
    Ok(())
}

#[derive(Default)]
struct Cost {
    /// The locals and parameters, and the values of wide blocks, calls and handlers.
    values: u64,
    /// The blocks that each branch leaves, added up.
    blocks_left: u64,
}

impl Cost {
    fn add_code(&mut self, body: &FunctionBody, arities: &Arities) -> Result<()> {
        let mut depth = 0;
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            if let Some(block) = opened_block(&operator) {
                depth += 1;
                ensure!(depth <= MAX_DEPTH, "its blocks nest more than {MAX_DEPTH} deep, the limit");
                if let BlockType::FuncType(ty) = block {
                    let arity = arities.of_type(TypeIndex(ty));
                    self.add_values(arity.parameters + arity.results);
                }
            }
            match operator {
                Operator::End | Operator::Delegate { .. } => depth = depth.saturating_sub(1),
                Operator::Call { function_index } => {
                    self.add_values(arities.of_function(WasmIndex(function_index)).results)
                }
                Operator::CallIndirect { type_index, .. } | Operator::CallRef { type_index } => {
                    self.add_values(arities.of_type(TypeIndex(type_index)).results);
                }
                Operator::Catch { .. } | Operator::CatchAll => self.add_values(arities.widest_handler),
                // An exit probe turns it into a branch.
                Operator::Return => self.blocks_left += depth,
                // A label beyond the depth is invalid, and is reported as that.
                _ => for_each_label(&operator, |label| self.blocks_left += depth.min(label.into()))?,
            }
        }
        Ok(())
    }

    fn add_values(&mut self, count: u64) {
        self.values += count.saturating_sub(NARROW);
    }
}

fn opened_block(operator: &Operator) -> Option<BlockType> {
    match operator {
        Operator::Block { blockty }
        | Operator::Loop { blockty }
        | Operator::If { blockty }
        | Operator::Try { blockty } => Some(*blockty),
        Operator::TryTable { try_table } => Some(try_table.ty),
        _ => None,
    }
}

fn for_each_label(operator: &Operator, mut visit: impl FnMut(u32)) -> wasmparser::Result<()> {
    match operator {
        Operator::Br { relative_depth }
        | Operator::BrIf { relative_depth }
        | Operator::BrOnNull { relative_depth }
        | Operator::BrOnNonNull { relative_depth }
        | Operator::BrOnCast { relative_depth, .. }
        | Operator::BrOnCastFail { relative_depth, .. } => visit(*relative_depth),
        Operator::BrTable { targets } => {
            visit(targets.default());
            targets.targets().try_for_each(|label| label.map(&mut visit))?;
        }
        Operator::TryTable { try_table } => {
            for catch in &try_table.catches {
                let (Catch::One { label, .. }
                | Catch::OneRef { label, .. }
                | Catch::All { label }
                | Catch::AllRef { label }) = catch;
                visit(*label);
            }
        }
        _ => {}
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Arity {
    parameters: u64,
    results: u64,
}

impl Arity {
    fn of(ty: Option<&FuncType>) -> Self {
        ty.map_or_else(Self::default, |ty| Self {
            parameters: ty.params().len() as u64,
            results: ty.results().len() as u64,
        })
    }
}

/// How many values each type and each function takes and gives.
struct Arities<'a> {
    signatures: &'a Signatures,
    /// The most values that a `catch` can take and give.
    widest_handler: u64,
}

impl<'a> Arities<'a> {
    fn new(outline: &Outline, signatures: &'a Signatures) -> Self {
        let thrown = outline.tag_types.iter().map(|&ty| Arity::of(signatures.of_type(ty)).parameters).max();
        let given = signatures.types.iter().flatten().map(|ty| ty.results().len() as u64).max();
        Self { signatures, widest_handler: thrown.unwrap_or(0) + given.unwrap_or(0) }
    }

    fn of_type(&self, index: TypeIndex) -> Arity {
        Arity::of(self.signatures.of_type(index))
    }

    fn of_function(&self, index: WasmIndex) -> Arity {
        Arity::of(self.signatures.of_function(index))
    }
}
