//! The exported functions that read the counters. Engines limit the number of exports, so one function reads them all.

use wasm_encoder::{BlockType, Function, InstructionSink, MemArg};

use super::splice::Additions;
use crate::formats::wasm::GlobalIndex;
use crate::model::function::WasmIndex;

/// `(function id: i32) -> i64`. Its presence also marks a module as instrumented.
pub const CALLS: &str = "__instrument_calls";
/// `(counter: i32) -> i64`, under `lines`, in a component, and in a module that saves its own profile.
pub const COUNTER: &str = "__instrument_counter";

/// `(n: i32) -> i64`, under `embed-names = false`: bit `b` says whether function `64n + b` is selected. A loader that
/// listed their ids would grow with the module.
pub const SELECTED: &str = "__instrument_selected";

/// Each function of an accessor's tree tells apart this many bits of a key, which keeps its `br_table` and its nesting
/// far below every engine's limits.
const BITS_PER_LEVEL: u32 = 7;

/// Adds a function that reads the global of a key, and gives 0 for any other key. `globals` are in order of key.
pub fn of_globals(additions: &mut Additions, globals: &[(u32, GlobalIndex)]) -> WasmIndex {
    add_tree(additions, globals, |code, global| _ = code.global_get(global.0))
}

/// Adds the function [`SELECTED`]. `ids` are in order.
pub fn of_selection(additions: &mut Additions, ids: &[u32]) -> WasmIndex {
    let word = |ids: &[u32]| (ids[0] / 64, ids.iter().map(|id| 1_i64 << (id % 64)).fold(0, |bits, bit| bits | bit));
    let words = Vec::from_iter(ids.chunk_by(|one, next| one / 64 == next / 64).map(word));
    add_tree(additions, &words, |code, &bits| _ = code.i64_const(bits))
}

fn add_tree<T>(additions: &mut Additions, values: &[(u32, T)], push: fn(&mut InstructionSink, &T)) -> WasmIndex {
    let highest_bit = values.last().and_then(|(key, _)| key.checked_ilog2()).unwrap_or(0);
    add_node(additions, values, push, highest_bit / BITS_PER_LEVEL * BITS_PER_LEVEL)
}

/// Adds one node of the tree: a function that switches on `key >> shift`. Among `values`, that value varies only in
/// its lowest [`BITS_PER_LEVEL`] bits.
fn add_node<T>(
    additions: &mut Additions,
    values: &[(u32, T)],
    push: fn(&mut InstructionSink, &T),
    shift: u32,
) -> WasmIndex {
    let case = |value: &(u32, T)| value.0 >> shift;
    let first = values.first().map_or(0, case);
    let groups = Vec::from_iter(values.chunk_by(|a, b| case(a) == case(b)));
    // The code of arm `n` follows the `n`th block from the inside, and that for an unknown key follows the outermost.
    let unknown = groups.len() as u32;
    let mut labels = Vec::new();
    for (arm, group) in (0..).zip(&groups) {
        labels.resize((case(&group[0]) - first) as usize, unknown);
        labels.push(arm);
    }

    let mut function = Function::new([]);
    let mut code = function.instructions();
    (0..=unknown).for_each(|_| _ = code.block(BlockType::Empty));
    code.local_get(0).i32_const(shift.cast_signed()).i32_shr_u().i32_const(first.cast_signed()).i32_sub();
    code.br_table(labels, unknown).end();
    for group in groups {
        match shift.checked_sub(BITS_PER_LEVEL) {
            Some(lower) => _ = code.local_get(0).call(add_node(additions, group, push, lower).0),
            None => push(&mut code, &group[0].1),
        }
        code.return_().end();
    }
    code.i64_const(0).end();
    additions.add_accessor(&function)
}

/// Adds a function that reads the counters of `range` from `memory`, which starts with the first of them, and asks
/// `other` for the rest.
pub fn of_memory(additions: &mut Additions, memory: u32, range: std::ops::Range<u32>, other: WasmIndex) -> WasmIndex {
    let position = |code: &mut InstructionSink| _ = code.local_get(0).i32_const(range.start.cast_signed()).i32_sub();
    let mut function = Function::new([]);
    let mut code = function.instructions();
    position(&mut code);
    code.i32_const((range.end - range.start).cast_signed()).i32_ge_u().if_(BlockType::Empty);
    code.local_get(0).call(other.0).return_().end();
    position(&mut code);
    code.i32_const(8).i32_mul().i64_load(MemArg { offset: 0, align: 3, memory_index: memory }).end();
    additions.add_accessor(&function)
}

/// Adds a function that reads the counters of `inner` by other numbers: each range of them from the number beside it.
pub fn renumbered(additions: &mut Additions, inner: WasmIndex, runs: [(u32, std::ops::Range<u32>); 2]) -> WasmIndex {
    let mut function = Function::new([]);
    let mut code = function.instructions();
    for (first, range) in runs {
        let position = |code: &mut InstructionSink| _ = code.local_get(0).i32_const(first.cast_signed()).i32_sub();
        position(&mut code);
        code.i32_const((range.end - range.start).cast_signed()).i32_lt_u().if_(BlockType::Empty);
        position(&mut code);
        code.i32_const(range.start.cast_signed()).i32_add().call(inner.0).return_().end();
    }
    code.i64_const(0).end();
    additions.add_accessor(&function)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::wasm::Outline;

    fn nodes(keys: impl IntoIterator<Item = u32>) -> u32 {
        let mut additions = Additions::new(&Outline::default(), 0);
        let globals = Vec::from_iter(keys.into_iter().map(|key| (key, GlobalIndex(key))));
        of_globals(&mut additions, &globals).0 + 1
    }

    #[test]
    fn the_tree_has_a_node_for_each_range_of_keys_in_use() {
        assert_eq!([nodes([]), nodes(0..128), nodes(0..129), nodes([3, 1 << 14])], [1, 1, 3, 5]);
    }
}
