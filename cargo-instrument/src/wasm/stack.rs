//! Finds the stack that LLVM's output keeps in linear memory, and how much of it can be given away. A module states
//! its stack's top but seldom its size, so the size comes from what the module shows of its statics.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use walrus::ir::{BinaryOp, Binop, Const, GlobalGet, GlobalSet, Instr, InstrLocId, Value};
use walrus::{ConstExpr, ExportItem, GlobalId, GlobalKind, Module};

use super::code;
use super::outline::{DEFAULT_GLOBAL_BASE, Outline};

/// The default of both wasm-ld and emscripten. A larger gap below the top may be a zeroed array instead.
const DEFAULT_STACK_SIZE: u64 = 64 << 10;

pub struct Stack {
    pub pointer: GlobalId,
    pub top: u64,
    /// The most bytes to take: half the stack, and none that the largest frame needs.
    pub spare: u64,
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

        let size = size(module, outline, top);
        let largest_frame = frames.iter().map(|frame| frame.1).filter(|&frame| frame <= size).max().unwrap_or(0);
        Ok(Self { pointer, top, spare: (size / 2).min(size - largest_frame) })
    }
}

fn size(module: &Module, outline: &Outline, top: u64) -> u64 {
    let statics: Vec<Range<u64>> =
        outline.data.iter().cloned().chain(all_suffixes(module).filter_map(bulk_write)).collect();
    let data_end = statics.iter().filter(|range| range.start < top).map(|range| range.end).max();
    let stated = |name| named_global(module, name).and_then(|global| initial_value(module, global));
    let stated_bottom = stated("__stack_low")
        .or_else(|| stated("__data_end").filter(|&end| end <= top))
        .or_else(|| all_suffixes(module).find_map(|suffix| emscripten_bottom(suffix, top)));
    if let Some(bottom) = stated_bottom {
        return top.saturating_sub(bottom.max(data_end.unwrap_or(0)));
    }
    if data_end.is_none() && !statics.is_empty() {
        return top; // Linked with `--stack-first`, as Rust is.
    }
    let data_end = data_end.unwrap_or(DEFAULT_GLOBAL_BASE.min(top));
    let zeroed = all_suffixes(module).filter_map(accessed_address).filter(|address| (data_end..top).contains(address));
    let widest_access = 16;
    top.saturating_sub(zeroed.max().map_or(data_end, |last| last + widest_access)).min(DEFAULT_STACK_SIZE)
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
