//! What a logger or hook is given as a function's label: its id, or the address of its text in linear memory.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use walrus::ir::{BinaryOp, MemArg, StoreKind, UnaryOp, Value};
use walrus::{
    ConstExpr, DataKind, FunctionBuilder, GlobalId, GlobalKind, ImportKind, InstrSeqBuilder, MemoryId, Module,
    RawCustomSection, ValType,
};
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

use super::stack::{DEFAULT_STACK_SIZE, SMALL_STACK_SIZE, Stack};
use crate::formats::wasm::Outline;
use crate::model::plan::{LabelId, Plan};
use crate::model::probe::Probe;

/// The C ABI's alignment of the stack pointer.
const STACK_ALIGNMENT: usize = 16;
const DYLINK_MEMORY_INFO: u8 = 1;

pub enum Labels {
    Ids,
    /// A label's address is its offset, plus `base` in a side module. `pointer` is the memory's address type.
    Addresses {
        base: Option<GlobalId>,
        offsets: Vec<u64>,
        pointer: ValType,
    },
}

/// Where the labels' text goes.
pub enum Place {
    Nowhere,
    AfterStatics,
    AboveStack(Stack),
}

impl Place {
    pub fn choose(module: &Outline, plan: &Plan) -> Result<Self> {
        if !plan.options.labels_in_data || !matches!(plan.options.probe, Probe::Log | Probe::Hooks) {
            Ok(Self::Nowhere)
        } else if module.memories == 0 {
            Err(no_place(anyhow!("it has no memory")))
        } else if module.is_relocatable() {
            Ok(Self::AfterStatics)
        } else {
            Stack::find(module).map(Self::AboveStack).map_err(no_place)
        }
    }
}

fn no_place(why: Error) -> Error {
    anyhow!(
        "no place in this module's memory is safe for labels: {why:#}\n\
         turn `labels-in-data` off, and look the label ids up in the `labels.json` beside the output"
    )
}

impl Labels {
    pub fn add(module: &mut Module, plan: &Plan, place: &Place, warnings: &mut Vec<String>) -> Result<Self> {
        let stack = match place {
            Place::Nowhere => return Ok(Self::Ids),
            Place::AfterStatics => None,
            Place::AboveStack(stack) => Some(stack),
        };
        Self::add_as_data(module, stack, &plan.labels, warnings).map_err(no_place)
    }

    fn add_as_data(
        module: &mut Module,
        stack: Option<&Stack>,
        labels: &[String],
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let memory = module.memories.iter().next().expect("`Place::choose` has seen a memory");
        let (memory, pointer) = (memory.id(), if memory.memory64 { ValType::I64 } else { ValType::I32 });
        let mut text = Vec::new();
        let mut offsets = Vec::new();
        for label in labels {
            offsets.push(text.len() as u64);
            text.extend(label.bytes().chain([0]));
        }
        text.resize(text.len().next_multiple_of(STACK_ALIGNMENT), 0);

        let (base, start) = if let Some(stack) = stack {
            warnings.extend(check_room(stack, text.len() as u64)?);
            (None, store_above_stack(module, stack, memory, pointer, text))
        } else {
            let (base, start) = store_after_statics(module, memory, pointer, &text)?;
            (Some(base), start)
        };
        Ok(Self::Addresses { base, offsets: offsets.iter().map(|offset| start + offset).collect(), pointer })
    }

    /// The narrowest type that holds a label.
    pub fn ty(&self) -> ValType {
        match self {
            Self::Ids => ValType::I32,
            Self::Addresses { pointer, .. } => *pointer,
        }
    }

    pub fn push(&self, code: &mut InstrSeqBuilder, label: LabelId, ty: ValType) {
        let Self::Addresses { base, offsets, pointer } = self else { return push_integer(code, ty, label.0.into()) };
        push_integer(code, *pointer, offsets[label.0 as usize]);
        if let Some(base) = *base {
            code.global_get(base).binop(if *pointer == ValType::I64 { BinaryOp::I64Add } else { BinaryOp::I32Add });
        }
        if ty != *pointer {
            code.unop(UnaryOp::I64ExtendUI32);
        }
    }
}

fn integer(ty: ValType, value: u64) -> Value {
    if ty == ValType::I64 { Value::I64(value.cast_signed()) } else { Value::I32((value as u32).cast_signed()) }
}

pub fn push_integer(code: &mut InstrSeqBuilder, ty: ValType, value: u64) {
    code.const_(integer(ty, value));
}

/// Lowers the stack pointer's initial value and puts `text` in the bytes freed. No other part of the memory is
/// safe: zeroed statics follow the data segments, and allocators take everything after the heap's base.
fn store_above_stack(module: &mut Module, stack: &Stack, memory: MemoryId, pointer: ValType, text: Vec<u8>) -> u64 {
    let start = stack.top - text.len() as u64;
    let address = ConstExpr::Value(integer(pointer, start));
    let global = module.globals.iter().nth(stack.pointer.0 as usize).expect("`Stack::find` has read its value").id();
    module.globals.get_mut(global).kind = GlobalKind::Local(address.clone());
    module.data.add(DataKind::Active { memory, offset: address }, text);
    start
}

/// Gives a warning if the room rests on an assumption.
fn check_room(stack: &Stack, needed: u64) -> Result<Option<String>> {
    let (spare, advice) = (stack.spare, "link with `--export=__stack_low` to have this checked");
    if stack.is_size_known {
        ensure!(needed <= spare, "they need {needed} bytes and the stack can spare {spare}; raise `-z stack-size`");
        return Ok(None);
    }
    ensure!(
        needed <= spare,
        "they need {needed} bytes and the stack is only known to spare {spare}; raise `-z stack-size`, or {advice}"
    );
    Ok((needed > SMALL_STACK_SIZE / 2).then(|| {
        format!("the labels take {needed} bytes of a stack that is assumed to have {DEFAULT_STACK_SIZE}; {advice}")
    }))
}

/// Makes a side module ask its dynamic loader for more memory, and fills that at instantiation. A data segment
/// cannot: an offset from `__memory_base` needs extended constant expressions.
fn store_after_statics(
    module: &mut Module,
    memory: MemoryId,
    pointer: ValType,
    text: &[u8],
) -> Result<(GlobalId, u64)> {
    let is_main = module.imports.iter().any(|import| matches!(&*import.name, "__heap_base" | "__stack_high"))
        || module.exports.iter().any(|export| matches!(&*export.name, "_emscripten_stack_restore" | "stackRestore"));
    ensure!(!is_main, "it is a relocatable main module, whose stack and heap are placed by its JavaScript");
    let section = module.customs.remove_raw("dylink.0").context("its `dylink` section is of an obsolete kind")?;
    let (data, start) = grow_memory_info(&section.data, text.len()).context("its `dylink.0` section is damaged")?;
    module.customs.add(RawCustomSection { data, ..section });

    let base = match module.imports.find("env", "__memory_base").map(|import| &module.imports.get(import).kind) {
        Some(&ImportKind::Global(base)) if module.globals.get(base).ty == pointer => base,
        Some(_) => bail!("its `__memory_base` is not an address"),
        None => module.add_import_global("env", "__memory_base", pointer, false, false).0,
    };
    let mut builder = FunctionBuilder::new(&mut module.types, &[], &[]);
    let mut code = builder.func_body();
    for (word, offset) in text.as_chunks().0.iter().zip((start..).step_by(8)) {
        code.global_get(base).i64_const(i64::from_le_bytes(*word));
        code.store(memory, StoreKind::I64 { atomic: false }, MemArg { align: 1, offset });
    }
    if let Some(own_start) = module.start {
        code.call(own_start);
    }
    module.start = Some(builder.finish(Vec::new(), &mut module.funcs));
    Ok((base, start))
}

/// Adds `extra` to the memory size in a `dylink.0` section. Gives the new section and the old size.
fn grow_memory_info(section: &[u8], extra: usize) -> Result<(Vec<u8>, u64)> {
    let mut reader = BinaryReader::new(section, 0);
    loop {
        let start = reader.current_position();
        let kind = reader.read_u8()?;
        let mut content = reader.read_reader()?;
        if kind != DYLINK_MEMORY_INFO {
            continue;
        }
        let size = content.read_var_u32()?;
        let mut info = Vec::new();
        u32::try_from(u64::from(size) + extra as u64)?.encode(&mut info);
        info.extend(content.read_bytes(content.bytes_remaining())?);
        let mut grown = section[..=start].to_vec();
        info.encode(&mut grown);
        grown.extend(&section[reader.current_position()..]);
        return Ok((grown, size.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_a_side_module_keeps_its_other_subsections() {
        let section = [2, 1, 0, DYLINK_MEMORY_INFO, 4, 0x70, 4, 0, 0, 3, 1, 0];
        let (grown, old_size) = grow_memory_info(&section, 0x20).unwrap();
        assert_eq!(grown, [2, 1, 0, DYLINK_MEMORY_INFO, 5, 0x90, 1, 4, 0, 0, 3, 1, 0]);
        assert_eq!(old_size, 0x70);
        assert!(grow_memory_info(&section[..3], 0x20).is_err());
    }
}
