//! Makes a command call a function as it ends: when it returns, asks its host to exit, or aborts by `unreachable`.

use wasm_encoder::{BlockType, Function, InstructionSink};

use super::signatures::Signatures;
use super::splice::{Additions, Patch, Renumbering, renumber};
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

/// A table with one slot, which a component's saver fills with the function to call.
pub const HOOK: &str = "__instrument_hook";

pub struct Endings {
    /// The instruction that calls the function.
    call: Vec<u8>,
}

impl Endings {
    /// Has `at_end` run before each of the imports `exits`, and after the export `entry`.
    pub fn add(
        signatures: &Signatures,
        additions: &mut Additions,
        at_end: WasmIndex,
        exits: &[WasmIndex],
        entry: Option<(&'static str, WasmIndex)>,
    ) -> Self {
        let mut call = Vec::new();
        InstructionSink::new(&mut call).call(at_end.0);
        let wrap = |additions: &mut Additions, inner: WasmIndex, before: &[u8], after: &[u8]| {
            let mut wrapper = Function::new([]);
            wrapper.raw(before.iter().copied());
            for parameter in 0..signatures.of_function(inner).map_or(0, |ty| ty.params().len() as u32) {
                wrapper.instructions().local_get(parameter);
            }
            wrapper.instructions().call(additions.renumbering.moved(inner).0);
            wrapper.raw(after.iter().copied()).instructions().end();
            Some(additions.add_function(signatures.type_of(inner)?, &wrapper.into_raw_body()))
        };
        for &exit in exits {
            let wrapper = wrap(additions, exit, &call, &[]);
            additions.renumbering.wrappers.extend(wrapper.map(|wrapper| (exit, wrapper)));
        }
        if let Some((name, inner)) = entry {
            additions.renumbering.wrapped_export = wrap(additions, inner, &[], &call).map(|wrapper| (name, wrapper));
            // Its export may have been all that allowed a `ref.func` of it.
            additions.export("__instrument_entry", additions.renumbering.moved(inner));
        }
        Self { call }
    }

    /// For a module of a component, which calls what is in its [`HOOK`], if anything is.
    pub fn through_hook(signatures: &Signatures, additions: &mut Additions, exits: &[WasmIndex]) -> Self {
        let (table, ty) = (additions.add_exported_slot(HOOK), additions.add_type(&[], &[]));
        let mut hook = Function::new([]);
        let mut code = hook.instructions();
        code.i32_const(0).table_get(table).ref_is_null().i32_eqz().if_(BlockType::Empty);
        code.i32_const(0).call_indirect(table, ty.0).end().end();
        let hook = additions.add_function(ty, &hook.into_raw_body());
        Self::add(signatures, additions, hook, exits, None)
    }

    /// What changes in one function. One that is `left_alone` only has its calls renumbered.
    /// Code that cannot be read is left to the validator.
    pub fn patches(
        &self,
        module: &Outline,
        function: WasmIndex,
        renumbering: &Renumbering,
        left_alone: bool,
    ) -> Vec<Patch> {
        let before_trap = (!left_alone).then_some(&self.call[..]);
        let code = module.body(function).and_then(|body| body.get_operators_reader().ok());
        let patches = |code| renumber::in_code(module.bytes, code, |old| renumbering.target(old), before_trap).ok();
        code.and_then(patches).unwrap_or_default()
    }
}
