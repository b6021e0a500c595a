//! Finds the stack that LLVM's output keeps in linear memory, and how much of it can be given away. A module states
//! its stack's top but seldom its size, so the size comes from what the module shows of its statics.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use walrus::ir::{BinaryOp, Binop, Const, GlobalGet, GlobalSet, Instr, InstrLocId, Value};
use walrus::{ConstExpr, ExportItem, GlobalId, GlobalKind, Module};

use super::code;
use crate::formats::wasm::{DEFAULT_GLOBAL_BASE, Outline};

/// The default of both wasm-ld and emscripten. A larger gap below the top may be a zeroed array instead.
pub const DEFAULT_STACK_SIZE: u64 = 64 << 10;
/// What a stack is trusted to have when it is known only to be smaller than the default.
pub const SMALL_STACK_SIZE: u64 = 1024;

pub struct Stack {
    pub pointer: GlobalId,
    pub top: u64,
    /// The most bytes to take: half the stack, and none that the largest frame needs.
    pub spare: u64,
    /// Whether the module shows where the stack ends.
    pub is_size_known: bool,
}

impl Stack {
    pub fn find(module: &Module, outline: &Outline) -> Result<Self> {
        let frames: Vec<(GlobalId, u64)> = all_suffixes(module).filter_map(frame).collect();
        let pointer = match named_global(module, "__stack_pointer") {
            Some(pointer) => pointer,
            None => match Vec::from_iter(frames.iter().map(|frame| frame.0).collect::<HashSet<_>>())[..] {
                [pointer] => pointer,
                _ => bail!("it has no recognisable stack pointer"),
            },
        };
        let in_memory = |top: &u64| (1..=outline.memory_size.unwrap_or(0)).contains(top);
        let Some(top) = initial_value(module, pointer).filter(in_memory) else {
            bail!("its stack is placed while it runs")
        };
        let is_reset = all_suffixes(module).any(|suffix| constant_store(suffix).is_some_and(|set| set.1 == pointer));
        ensure!(!is_reset, "its code sets the stack pointer to a fixed address");

        let statics = outline.data.iter().cloned().chain(all_suffixes(module).filter_map(bulk_write));
        let (below, above): (Vec<_>, Vec<_>) = statics.partition(|range| range.start < top);
        let data_end = below.iter().map(|range| range.end).max();
        // Rust links with `--stack-first`, which leaves nothing below the stack.
        let bottom = stated_bottom(module, top).or((below.is_empty() && !above.is_empty()).then_some(0));
        let size = match bottom {
            Some(bottom) => top.saturating_sub(bottom.max(data_end.unwrap_or(0))),
            None => likely_size(module, data_end.unwrap_or(DEFAULT_GLOBAL_BASE.min(top))..top),
        };
        let largest_frame = frames.iter().map(|frame| frame.1).filter(|&frame| frame <= size).max().unwrap_or(0);
        Ok(Self { pointer, top, spare: (size / 2).min(size - largest_frame), is_size_known: bottom.is_some() })
    }
}

fn stated_bottom(module: &Module, top: u64) -> Option<u64> {
    let stated = |name| named_global(module, name).and_then(|global| initial_value(module, global));
    stated("__stack_low")
        .or_else(|| stated("__data_end").filter(|&end| end <= top))
        .or_else(|| all_suffixes(module).find_map(|suffix| emscripten_bottom(suffix, top)))
}

/// `gap` holds the zeroed statics and then the stack. The code shows where the last static starts, but not its size.
fn likely_size(module: &Module, gap: Range<u64>) -> u64 {
    let last_static = all_suffixes(module).filter_map(accessed_address).filter(|address| gap.contains(address)).max();
    let at_most = gap.end.saturating_sub(last_static.unwrap_or(gap.start));
    if at_most >= DEFAULT_STACK_SIZE { DEFAULT_STACK_SIZE } else { at_most.min(SMALL_STACK_SIZE) }
}

fn all_suffixes(module: &Module) -> impl Iterator<Item = &[(Instr, InstrLocId)]> {
    module.funcs.iter_local().flat_map(|(_, function)| code::suffixes(function))
}

fn named_global(module: &Module, name: &str) -> Option<GlobalId> {
    let exported = module.exports.iter().find_map(|export| match export.item {
        ExportItem::Global(global) if export.name == name => Some(global),
        _ => None,
    });
    exported.or_else(|| Some(module.globals.iter().find(|global| global.name.as_deref() == Some(name))?.id()))
}

fn initial_value(module: &Module, global: GlobalId) -> Option<u64> {
    let GlobalKind::Local(ConstExpr::Value(value)) = module.globals.get(global).kind else { return None };
    unsigned(value)
}

fn unsigned(value: Value) -> Option<u64> {
    match value {
        Value::I32(value) => Some(value.cast_unsigned().into()),
        Value::I64(value) => Some(value.cast_unsigned()),
        _ => None,
    }
}

fn constant((instruction, _): &(Instr, InstrLocId)) -> Option<u64> {
    let Instr::Const(Const { value }) = *instruction else { return None };
    unsigned(value)
}

/// Matches LLVM's prologue: the stack pointer and the frame's size.
fn frame(code: &[(Instr, InstrLocId)]) -> Option<(GlobalId, u64)> {
    match code {
        [
            (Instr::GlobalGet(GlobalGet { global }), _),
            size,
            (Instr::Binop(Binop { op: BinaryOp::I32Sub | BinaryOp::I64Sub }), _),
            (Instr::LocalTee(_), _),
            (Instr::GlobalSet(set), _),
            ..,
        ] if set.global == *global => Some((*global, constant(size)?)),
        _ => None,
    }
}

fn constant_store(code: &[(Instr, InstrLocId)]) -> Option<(u64, GlobalId)> {
    let [value, (Instr::GlobalSet(GlobalSet { global }), _), ..] = code else { return None };
    Some((constant(value)?, *global))
}

/// Matches `emscripten_stack_init`, which stores the stack's top and then its bottom.
fn emscripten_bottom(code: &[(Instr, InstrLocId)], top: u64) -> Option<u64> {
    constant_store(code).filter(|&(value, _)| value == top)?;
    constant(code.get(2)?).filter(|&bottom| bottom < top)
}

/// Matches a `memory.init` or `memory.fill` of a fixed range, as the start function of a threaded module has.
fn bulk_write(code: &[(Instr, InstrLocId)]) -> Option<Range<u64>> {
    let [start, source, length, (Instr::MemoryInit(_) | Instr::MemoryFill(_), _), ..] = code else { return None };
    let (start, _, length) = (constant(start)?, constant(source)?, constant(length)?);
    Some(start..start.saturating_add(length))
}

/// The fixed part of the address of a load or store. The linker folds a static's address into it.
fn accessed_address(code: &[(Instr, InstrLocId)]) -> Option<u64> {
    match code {
        [(Instr::Load(load), _), ..] => Some(load.arg.offset),
        [(Instr::Store(store), _), ..] => Some(store.arg.offset),
        [base, (Instr::Load(load), _), ..] => constant(base)?.checked_add(load.arg.offset),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stack of a module with its top at 65536 and one frame of 48 bytes.
    fn stack(rest: &str) -> Result<Stack> {
        let bytes = wat::parse_str(format!(
            "(module (memory 2) (global (mut i32) (i32.const 65536)) {rest}
                (func (local i32) global.get 0 i32.const 48 i32.sub local.tee 0 global.set 0))"
        ))?;
        Stack::find(&Module::from_buffer(&bytes)?, &Outline::read(&bytes)?)
    }

    #[test]
    fn a_stack_below_the_data_or_with_a_stated_bottom_spares_half() {
        let first = stack(r#"(data (i32.const 65536) "x")"#).unwrap();
        assert_eq!((first.top, first.spare, first.is_size_known), (65536, 32768, true));
        let stated = stack(r#"(global (export "__stack_low") i32 (i32.const 61440))"#).unwrap();
        assert_eq!((stated.spare, stated.is_size_known), (2048, true));
    }

    #[test]
    fn a_stack_of_unknown_size_spares_little() {
        let unknown = stack(r#"(data (i32.const 1024) "x")"#).unwrap();
        assert_eq!((unknown.spare, unknown.is_size_known), (SMALL_STACK_SIZE / 2, false));
    }

    #[test]
    fn a_stack_pointer_that_is_reset_is_refused() {
        let error = stack("(func i32.const 65536 global.set 0)").err().unwrap();
        assert!(error.to_string().contains("fixed address"), "{error}");
    }
}
