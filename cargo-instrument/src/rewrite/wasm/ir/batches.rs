//! Has walrus decode, edit and encode a module's code a batch at a time, since decoded code takes 60 times its size.
//!
//! walrus reads only whole modules. So each batch is a module with the same declarations, and the same edit gives them
//! all the same indices. Their bodies then go into a shell of the module, which has had that edit too.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::iter::ParallelIterator;
use walrus::{FunctionId, Module, ModuleConfig};
use wasm_encoder::SectionId;
use wasmparser::Name;

use super::hollow::{self, Excerpts};
use crate::formats::wasm::Outline;
use crate::io::threads::{self, beside};
use crate::model::function::WasmIndex;
use crate::rewrite::wasm::signatures::Signatures;
use crate::rewrite::wasm::validate::INVALID;

/// The bytes of code in a batch, unless that makes more than [`MOST_BATCHES`].
const BATCH_SIZE: usize = 1 << 20;
/// Each batch takes time for all of the module's declarations.
const MOST_BATCHES: usize = 24;
/// Two are decoded at a time and the last may be tiny, so fewer would save no memory.
const FEWEST_BATCHES: usize = 4;
/// The size from which freeing a decoded module takes long enough to notice.
const SLOW_TO_FREE: usize = 1 << 20;

/// The code to edit: the index of each function, and which of walrus's functions has its body.
pub type Bodies = Vec<(WasmIndex, FunctionId)>;

/// Gives the edited module, and what one run of `edit` gave. What that adds to a module must not depend on the bodies.
pub fn edit<T: Send>(module: &Outline, edit: impl Fn(&mut Module, Bodies) -> Result<T> + Sync) -> Result<(Vec<u8>, T)> {
    let batches = divide(module, module.code_size().div_ceil(MOST_BATCHES).max(BATCH_SIZE));
    // walrus moves instructions and renumbers locals, and must see all of them to keep what describes them true.
    let is_described = module.has_dwarf() || module.name_subsections().any(|names| matches!(names, Name::Local(_)));
    if batches.len() < FEWEST_BATCHES || is_described {
        return edit_whole(module, &edit);
    }
    edit_apart(module, &batches, &edit).or_else(|_| edit_whole(module, &edit))
}

/// Each batch but the last has at least `size` bytes of code.
fn divide(module: &Outline, size: usize) -> Vec<Range<usize>> {
    let (mut batches, mut first, mut filled) = (Vec::new(), 0, 0);
    for (end, body) in (1..).zip(&module.bodies) {
        filled += body.range().len();
        if filled >= size || end == module.bodies.len() {
            batches.push(first..end);
            (first, filled) = (end, 0);
        }
    }
    batches
}

/// `bytes` stand for `outline`. The functions at the indices of `last` are encoded after any that are added.
fn decode(bytes: &[u8], outline: &Outline, last: Range<usize>) -> Result<Module> {
    let mut config = ModuleConfig::new();
    config
        .generate_dwarf(outline.has_dwarf())
        .generate_producers_section(outline.custom("producers").is_some())
        // Ids are in order of index, with added functions after them.
        .function_order(move |_, functions| functions.sort_by_key(|it| (last.contains(&it.id().index()), it.id())));
    config.parse(bytes).context(INVALID)
}

/// The bodies of `outline` at these positions, which `module` has from the index `first` on.
fn bodies(outline: &Outline, positions: Range<usize>, module: &Module, first: usize) -> Bodies {
    let indices = positions.map(|position| WasmIndex((outline.imported_functions.len() + position) as u32));
    indices.zip(module.funcs.iter().skip(first).map(walrus::Function::id)).collect()
}

fn edit_whole<T>(outline: &Outline, edit: &impl Fn(&mut Module, Bodies) -> Result<T>) -> Result<(Vec<u8>, T)> {
    let mut module = decode(outline.bytes, outline, 0..0)?;
    threads::return_memory(|| {
        if !outline.has_dwarf() {
            // Only DWARF needs each instruction's offset in the input, and the offsets take a seventh of the memory.
            module.funcs.par_iter_local_mut().for_each(|(_, function)| function.instruction_mapping = Vec::new());
        }
    });
    let all = bodies(outline, 0..outline.bodies.len(), &module, outline.imported_functions.len());
    let result = edit(&mut module, all)?;
    let bytes = module.emit_wasm();
    if outline.bytes.len() >= SLOW_TO_FREE {
        // Most runs exit before the thread wakes, and so never do it.
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            drop(module);
        });
    }
    Ok((bytes, result))
}

/// Fails also for a valid module if a batch ends up with other types. walrus adds one for some exception handlers.
fn edit_apart<T: Send>(
    outline: &Outline,
    batches: &[Range<usize>],
    edit: &(impl Fn(&mut Module, Bodies) -> Result<T> + Sync),
) -> Result<(Vec<u8>, T)> {
    let excerpts = Excerpts::of(outline, &Signatures::read(outline)?)?;
    let next = AtomicUsize::new(0);
    let edit_batches = || {
        let taken = std::iter::from_fn(|| batches.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.map(|batch| edit_batch(outline, &excerpts, batch.clone(), edit)).collect::<Result<Vec<_>>>()
    };
    let edit_shell = || {
        let mut module = decode(&hollow::shell(outline), outline, 0..0)?;
        edit(&mut module, Vec::new()).map(|result| (module.emit_wasm(), result))
    };
    // walrus uses one thread for much of its work, so two batches are under way at a time. Each has threads of its own,
    // which reuse what its last batch freed.
    let pools = [threads::half()?, threads::half()?];
    let ((shell, these), those) =
        beside(|| pools[0].install(|| (edit_shell(), edit_batches())), || pools[1].install(edit_batches));
    let ((shell, result), mut edited) = (shell?, Vec::from_iter(these?.into_iter().chain(those?)));
    edited.sort_by_key(|batch| batch.first);

    let shell = Outline::read(&shell)?;
    ensure!(edited.iter().all(|batch| batch.types == types(&shell)), "the batches have different types");
    let own = edited.iter().flat_map(|batch| &batch.bodies).map(Vec::as_slice);
    let added = shell.bodies[outline.bodies.len()..].iter().map(|body| body.as_bytes());
    Ok((hollow::with_bodies(&shell, own.chain(added)), result))
}

struct Edited {
    /// The position of the first of the bodies.
    first: usize,
    bodies: Vec<Vec<u8>>,
    types: Vec<u8>,
}

fn edit_batch<T>(
    outline: &Outline,
    excerpts: &Excerpts,
    batch: Range<usize>,
    edit: &impl Fn(&mut Module, Bodies) -> Result<T>,
) -> Result<Edited> {
    let functions = outline.imported_functions.len() + outline.bodies.len();
    let mut module = decode(&excerpts.with(batch.clone()), outline, functions..functions + batch.len())?;
    let own = bodies(outline, batch.clone(), &module, functions);
    edit(&mut module, own)?;
    // The imports that the edit added come before the functions that the placeholders stand for.
    let mut kinds = Vec::from_iter(module.imports.iter().skip(outline.imports).map(|import| import.kind.clone()));
    kinds.rotate_left(excerpts.placeholders);
    module.imports.iter_mut().skip(outline.imports).zip(kinds).for_each(|(import, kind)| import.kind = kind);

    let bytes = module.emit_wasm();
    drop(module);
    let output = Outline::read(&bytes)?;
    let bodies = output.bodies[output.bodies.len() - batch.len()..].iter().map(|body| body.as_bytes().to_vec());
    Ok(Edited { first: batch.start, bodies: bodies.collect(), types: types(&output).to_vec() })
}

fn types<'a>(module: &Outline<'a>) -> &'a [u8] {
    module.content(SectionId::Type).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use walrus::{FunctionBuilder, ValType};

    use super::*;

    /// Has each function start with its index and two calls: of a new import, and of a new function.
    fn add_calls(module: &mut Module, bodies: Bodies) -> Result<()> {
        let ty = module.types.add(&[ValType::I32], &[]);
        let imported = module.add_import_func("env", "added", ty).0;
        let defined = FunctionBuilder::new(&mut module.types, &[], &[]).finish(Vec::new(), &mut module.funcs);
        for (index, id) in bodies {
            super::super::code::prepend(module.funcs.get_mut(id).kind.unwrap_local_mut(), |code| {
                code.i32_const(index.0.cast_signed()).call(imported).call(defined);
            });
        }
        Ok(())
    }

    /// The result of editing in batches of `size`, and that of editing the whole.
    fn both_ways(functions: &str, size: usize) -> (Option<Vec<u8>>, Vec<u8>) {
        let bytes = wat::parse_str(format!(
            r#"{functions} (memory 1) (data (i32.const 8) "text") (tag $tag (param i64)) (@custom "note" "kept")
               (func $first (export "first") call $last) (func $last (local f32) (drop (local.get 0)) call $first)"#
        ));
        let bytes = bytes.unwrap();
        let module = Outline::read(&bytes).unwrap();
        let apart = edit_apart(&module, &divide(&module, size), &add_calls).ok();
        (apart.map(|(bytes, ())| bytes), edit_whole(&module, &add_calls).unwrap().0)
    }

    #[test]
    fn batches_give_the_bytes_of_the_whole() {
        let too_many_for_placeholders = format!("(type $wide (func (param {})))", "i32 ".repeat(1000))
            + &"(func (type $wide) call $last)".repeat(520);
        let cases = [
            ("(func (result i32) call $first i32.const 7)", 1),
            (
                r#"(import "env" "f" (func $f)) (import "env" "g" (global i32)) (func call $f (drop (ref.func $first)))"#,
                1,
            ),
            ("(func data.drop 0)", 1),
            (&too_many_for_placeholders, 1000),
        ];
        for (n, (functions, size)) in cases.into_iter().enumerate() {
            let (apart, whole) = both_ways(functions, size);
            assert!(apart == Some(whole), "case {n}");
        }
    }

    #[test]
    fn batches_with_different_types_are_not_joined() {
        assert_eq!(both_ways("(func try (result f32) unreachable catch $tag unreachable end drop)", 1).0, None);
    }
}
