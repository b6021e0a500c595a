//! Call counters. No part of linear memory is known to be free, so each is a global, which also makes it private to one thread.
//! One exported function reads them all, since engines limit the number of exports.

use walrus::ir::{BinaryOp, Block, Value};
use walrus::{ConstExpr, FunctionBuilder, GlobalId, InstrSeqBuilder, Module, ValType};

use crate::model::function::FunctionId;

/// `(function id: i32) -> i64`. Its presence also marks a module as instrumented.
pub const ACCESSOR: &str = "__instrument_calls";

/// Each function of the accessor's tree tells apart this many bits of an id, which keeps its `br_table` and its
/// nesting far below every engine's limits.
const BITS_PER_LEVEL: u32 = 7;

/// Adds a mutable global that starts at zero.
pub fn add_global(module: &mut Module, ty: ValType) -> GlobalId {
    let zero = if ty == ValType::I64 { Value::I64(0) } else { Value::I32(0) };
    module.globals.add_local(ty, true, false, ConstExpr::Value(zero))
}

pub fn increment(code: &mut InstrSeqBuilder, counter: GlobalId) {
    code.global_get(counter).i64_const(1).binop(BinaryOp::I64Add).global_set(counter);
}

/// Exports the accessor for `counters`, which are in order of id. It gives 0 for any other id.
pub fn export(module: &mut Module, counters: &[(FunctionId, GlobalId)]) -> walrus::FunctionId {
    let highest_bit = counters.last().and_then(|(id, _)| id.0.checked_ilog2()).unwrap_or(0);
    let accessor = add_reader(module, counters, highest_bit / BITS_PER_LEVEL * BITS_PER_LEVEL);
    module.exports.add(ACCESSOR, accessor);
    accessor
}

/// Adds one node of the accessor's tree: a function that switches on `id >> shift`. Among `counters`, that value varies
/// only in its lowest [`BITS_PER_LEVEL`] bits.
fn add_reader(module: &mut Module, counters: &[(FunctionId, GlobalId)], shift: u32) -> walrus::FunctionId {
    let key = |counter: &(FunctionId, GlobalId)| counter.0.0 >> shift;
    let first = counters.first().map_or(0, key);
    let id = module.locals.add(ValType::I32);
    let mut builder = FunctionBuilder::new(&mut module.types, &[ValType::I32], &[ValType::I64]);

    // Leaving an arm's block lands on that arm's code, at the end of the next block out.
    let dispatch = builder.dangling_instr_seq(None).id();
    let mut arms = Vec::new();
    let mut inner = dispatch;
    for group in counters.chunk_by(|a, b| key(a) == key(b)) {
        arms.resize((key(&group[0]) - first) as usize, None);
        arms.push(Some(inner));
        let mut arm = builder.dangling_instr_seq(None);
        arm.instr(Block { seq: inner });
        match shift.checked_sub(BITS_PER_LEVEL) {
            Some(lower) => arm.local_get(id).call(add_reader(module, group, lower)),
            None => arm.global_get(group[0].1),
        };
        inner = arm.return_().id();
    }
    let unknown = inner;
    builder
        .instr_seq(dispatch)
        .local_get(id)
        .i32_const(shift.cast_signed())
        .binop(BinaryOp::I32ShrU)
        .i32_const(first.cast_signed())
        .binop(BinaryOp::I32Sub)
        .br_table(arms.into_iter().map(|arm| arm.unwrap_or(unknown)).collect(), unknown);
    builder.func_body().instr(Block { seq: unknown }).i64_const(0);
    builder.finish(vec![id], &mut module.funcs)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of functions in the accessor for these ids, once the module has validated.
    fn accessor_functions(ids: impl IntoIterator<Item = u32>) -> usize {
        let mut module = Module::default();
        let counters =
            Vec::from_iter(ids.into_iter().map(|id| (FunctionId(id), add_global(&mut module, ValType::I64))));
        export(&mut module, &counters);
        wasmparser::validate(&module.emit_wasm()).unwrap();
        module.funcs.iter().count()
    }

    #[test]
    fn the_accessor_has_a_node_for_each_range_of_ids_in_use() {
        assert_eq!(accessor_functions([]), 1);
        assert_eq!(accessor_functions(0..128), 1);
        assert_eq!(accessor_functions(0..129), 3);
        assert_eq!(accessor_functions([3, 1 << 14]), 5);
    }
}
