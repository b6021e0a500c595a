//! Finds the stack that LLVM's output keeps in linear memory, and how much of it can be given away. A module states
//! its stack's top but seldom its size, so the size comes from what the module shows of its statics.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use wasm_encoder::SectionId;
use wasmparser::Operator::{self, *};
use wasmparser::{BinaryReader, ExternalKind, GlobalSectionReader, Name};

use crate::formats::wasm::{DEFAULT_GLOBAL_BASE, GlobalIndex, Outline};
use crate::rewrite::wasm::access::Access;

/// The default of both wasm-ld and emscripten. A larger gap below the top may be a zeroed array instead.
pub const DEFAULT_STACK_SIZE: u64 = 64 << 10;
/// What a stack is trusted to have when it is known only to be smaller than the default.
pub const SMALL_STACK_SIZE: u64 = 1024;

pub struct Stack {
    pub pointer: GlobalIndex,
    pub top: u64,
    /// The most bytes to take: half the stack, and none that the largest frame needs.
    pub spare: u64,
    /// Whether the module shows where the stack ends.
    pub is_size_known: bool,
}

impl Stack {
    pub fn find(module: &Outline) -> Result<Self> {
        let frames = find_all(module, frame);
        let pointer = match named_global(module, "__stack_pointer") {
            Some(pointer) => pointer,
            None => match Vec::from_iter(frames.iter().map(|frame| frame.0).collect::<HashSet<_>>())[..] {
                [pointer] => pointer,
                _ => bail!("it has no recognisable stack pointer"),
            },
        };
        let in_memory = |top: &u64| (1..=module.memory_size.unwrap_or(0)).contains(top);
        let Some(top) = initial_value(module, pointer).filter(in_memory) else {
            bail!("its stack is placed while it runs")
        };
        let is_reset = find_all(module, constant_store).iter().any(|&(_, global)| global == pointer);
        ensure!(!is_reset, "its code sets the stack pointer to a fixed address");

        let statics = module.data.iter().cloned().chain(find_all(module, bulk_write));
        let (below, above): (Vec<_>, Vec<_>) = statics.partition(|range| range.start < top);
        let data_end = below.iter().map(|range| range.end).max();
        // Rust links with `--stack-first`, which leaves nothing below the stack.
        let bottom = stated_bottom(module, top).or((below.is_empty() && !above.is_empty()).then_some(0));
        let size = match bottom {
            Some(bottom) => top.saturating_sub(bottom.max(data_end.unwrap_or(0))),
            None => likely_size(module, data_end.unwrap_or(DEFAULT_GLOBAL_BASE.min(top))..top),
        };
        let largest_frame = frames.iter().map(|frame| frame.1).filter(|&frame| frame <= size).max().unwrap_or(0);
        let spare = (size / 2).min(size - largest_frame);
        Ok(Self { pointer: GlobalIndex(pointer), top, spare, is_size_known: bottom.is_some() })
    }
}

fn stated_bottom(module: &Outline, top: u64) -> Option<u64> {
    let stated = |name| named_global(module, name).and_then(|global| initial_value(module, global));
    stated("__stack_low")
        .or_else(|| stated("__data_end").filter(|&end| end <= top))
        .or_else(|| find_all(module, |code| emscripten_bottom(code, top)).first().copied())
}

/// `gap` holds the zeroed statics and then the stack. The code shows where the last static starts, but not its size.
fn likely_size(module: &Outline, gap: Range<u64>) -> u64 {
    let statics = find_all(module, |code| accessed_address(code).filter(|address| gap.contains(address)));
    let at_most = gap.end.saturating_sub(statics.into_iter().max().unwrap_or(gap.start));
    if at_most >= DEFAULT_STACK_SIZE { DEFAULT_STACK_SIZE } else { at_most.min(SMALL_STACK_SIZE) }
}

/// Tries `pattern` on the code from each instruction to the end of its function.
fn find_all<T: Send>(module: &Outline, pattern: impl Fn(&[Operator]) -> Option<T> + Sync) -> Vec<T> {
    let in_function = |function| {
        let code = Vec::from_iter(module.operators(function));
        Vec::from_iter((0..code.len()).filter_map(|start| pattern(&code[start..])))
    };
    let functions = Vec::from_iter(module.indexed_bodies().map(|(index, _)| index));
    functions.into_par_iter().flat_map_iter(in_function).collect()
}

fn named_global(module: &Outline, name: &str) -> Option<u32> {
    let exported = module.exports.iter().find(|export| export.kind == ExternalKind::Global && export.name == name);
    exported.map(|export| export.index).or_else(|| {
        let names =
            module.name_subsections().filter_map(|it| if let Name::Global(all) = it { Some(all) } else { None });
        Some(names.flatten().map_while(Result::ok).find(|naming| naming.name == name)?.index)
    })
}

fn initial_value(module: &Outline, global: u32) -> Option<u64> {
    let globals = GlobalSectionReader::new(BinaryReader::new(module.content(SectionId::Global)?, 0)).ok()?;
    let global = globals.into_iter().nth(global.checked_sub(module.imported_globals)? as usize)?.ok()?;
    let mut value = global.init_expr.get_operators_reader();
    constant(&value.read().ok()?).filter(|_| value.is_end_then_eof())
}

fn constant(operator: &Operator) -> Option<u64> {
    match *operator {
        I32Const { value } => Some(value.cast_unsigned().into()),
        I64Const { value } => Some(value.cast_unsigned()),
        _ => None,
    }
}

/// Matches LLVM's prologue: the stack pointer and the frame's size.
fn frame(code: &[Operator]) -> Option<(u32, u64)> {
    match code {
        [GlobalGet { global_index: read }, size, I32Sub | I64Sub, LocalTee { .. }, GlobalSet { global_index }, ..]
            if read == global_index =>
        {
            Some((*global_index, constant(size)?))
        }
        _ => None,
    }
}

fn constant_store(code: &[Operator]) -> Option<(u64, u32)> {
    let [value, GlobalSet { global_index }, ..] = code else { return None };
    Some((constant(value)?, *global_index))
}

/// Matches `emscripten_stack_init`, which stores the stack's top and then its bottom.
fn emscripten_bottom(code: &[Operator], top: u64) -> Option<u64> {
    constant_store(code).filter(|&(value, _)| value == top)?;
    constant(code.get(2)?).filter(|&bottom| bottom < top)
}

/// Matches a `memory.init` or `memory.fill` of a fixed range, as the start function of a threaded module has.
fn bulk_write(code: &[Operator]) -> Option<Range<u64>> {
    let [start, source, length, MemoryInit { .. } | MemoryFill { .. }, ..] = code else { return None };
    let (start, _, length) = (constant(start)?, constant(source)?, constant(length)?);
    Some(start..start.saturating_add(length))
}

/// The fixed part of the address of a load or store. The linker folds a static's address into it.
fn accessed_address(code: &[Operator]) -> Option<u64> {
    match (constant(code.first()?), code) {
        (Some(base), [_, next, ..]) => base.checked_add(Access::of(next).filter(|access| access.is_load)?.offset),
        _ => Access::of(&code[0]).map(|access| access.offset),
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
        Stack::find(&Outline::read(&bytes)?)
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
