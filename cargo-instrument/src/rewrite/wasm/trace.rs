//! The module's half of the `trace` probe. The loader has the clock and keeps the stack of open frames.
//!
//! wasm cannot catch a trap, so the loader must learn afterwards that frames are gone. A global, `calling`, is set
//! only while a call instruction is on its way to a *door*: a function that the host can call too. A door that finds
//! it clear was called by the host, and any frames opened since the host last had control were abandoned.

use std::collections::HashSet;

use walrus::ir::{BinaryOp, Call, Instr, LocalId, UnaryOp};
use walrus::{
    ConstExpr, ElementItems, ExportItem, FunctionBuilder, FunctionId, GlobalId, GlobalKind, InstrSeqBuilder,
    LocalFunction, Module, ValType,
};

use super::code::{self, Exit};
use super::counters::add_global;
use super::loader::ProbeImport;
use crate::formats::profile::layout;

const NAMESPACE: &str = "cargo-instrument";
/// wasm-bindgen turns a namespace into a JavaScript `import`, and this one is an empty module everywhere.
const IMPORTABLE_NAMESPACE: &str = "data:text/javascript,";

pub struct Tracer {
    /// `(slot, kind) -> depth`
    enter: FunctionId,
    /// `(depth, kind)`
    exit: FunctionId,
    host_called: FunctionId,
    trapping: FunctionId,
    calling: GlobalId,
    /// The doors, and the imports, which lead to the host.
    doors: HashSet<FunctionId>,
    depth: LocalId,
    was_calling: LocalId,
    pub imports: Vec<ProbeImport>,
}

impl Tracer {
    pub fn new(module: &mut Module, before_bindgen: bool) -> Self {
        let doors = doors(module);
        let namespace = if before_bindgen { IMPORTABLE_NAMESPACE } else { NAMESPACE };
        let mut imports = Vec::new();
        let mut import = |name: &str, parameters: &[ValType], results: &[ValType]| {
            imports.push(ProbeImport { module: namespace.to_owned(), name: name.to_owned() });
            imports[imports.len() - 1].add(module, parameters, results)
        };
        let tracer = Self {
            enter: import("enter", &[ValType::I32; 2], &[ValType::I32]),
            exit: import("exit", &[ValType::I32; 2], &[]),
            host_called: import("hostCalled", &[], &[]),
            trapping: import("trapping", &[], &[]),
            calling: add_global(module, ValType::I32),
            doors,
            depth: module.locals.add(ValType::I32),
            was_calling: module.locals.add(ValType::I32),
            imports,
        };
        tracer.export_helpers(module);
        tracer
    }

    fn export_helpers(&self, module: &mut Module) {
        let mut abandon = FunctionBuilder::new(&mut module.types, &[], &[]);
        self.set_calling(&mut abandon.func_body(), false);
        let abandon = abandon.finish(Vec::new(), &mut module.funcs);
        module.exports.add("__instrument_abandon_call", abandon);

        // Runs the probes of an empty function so many times, for the loader to time.
        let rounds = module.locals.add(ValType::I32);
        let mut rehearse = FunctionBuilder::new(&mut module.types, &[ValType::I32], &[]);
        rehearse.func_body().loop_(None, |code| {
            let again = code.id();
            self.open_frame(code, 0, layout::ENTER);
            self.close_frame(code, Exit::Return);
            code.local_get(rounds).i32_const(1).binop(BinaryOp::I32Sub).local_tee(rounds).br_if(again);
        });
        let rehearse = rehearse.finish(vec![rounds], &mut module.funcs);
        module.exports.add("__instrument_rehearse", rehearse);
    }

    pub fn is_door(&self, function: FunctionId) -> bool {
        self.doors.contains(&function)
    }

    /// Announces the function's calls of doors, and its explicit traps. Every function does, selected or not.
    pub fn mark(&self, function: &mut LocalFunction) {
        let reaches_door = |instruction: &Instr| match instruction {
            Instr::Call(Call { func }) => self.is_door(*func),
            other => matches!(other, Instr::CallIndirect(_) | Instr::CallRef(_)),
        };
        code::surround(
            function,
            reaches_door,
            |code| self.set_calling(code, true),
            |code| self.set_calling(code, false),
        );
        let announce = |code: &mut InstrSeqBuilder| _ = code.call(self.trapping);
        code::surround(function, |instruction| matches!(instruction, Instr::Unreachable(_)), announce, |_| {});
    }

    fn set_calling(&self, code: &mut InstrSeqBuilder, calling: bool) {
        code.i32_const(calling.into()).global_set(self.calling);
    }

    pub fn enter_door(&self, code: &mut InstrSeqBuilder) {
        code.global_get(self.calling).local_tee(self.was_calling).unop(UnaryOp::I32Eqz);
        code::when(code, |code| _ = code.call(self.host_called));
        self.set_calling(code, false);
    }

    /// The caller may be an import or another module, which goes on to call further doors.
    pub fn leave_door(&self, code: &mut InstrSeqBuilder, exit: Exit) {
        if exit != Exit::Exception {
            code.local_get(self.was_calling).global_set(self.calling);
        }
    }

    /// `slot` is the function's place in the catalog, and `kind` is that of the event.
    pub fn open_frame(&self, code: &mut InstrSeqBuilder, slot: u32, kind: u64) {
        code.i32_const(slot.cast_signed()).i32_const(kind as i32).call(self.enter).local_set(self.depth);
    }

    pub fn close_frame(&self, code: &mut InstrSeqBuilder, exit: Exit) {
        let kind = if exit == Exit::Exception { layout::UNWOUND } else { layout::EXIT };
        code.local_get(self.depth).i32_const(kind as i32).call(self.exit);
    }
}

/// The imports, the functions that the host can get hold of, and both ends of tail calls, which hand `calling` on.
/// A function is exported or in a segment or global if `ref.func` may name it.
fn doors(module: &Module) -> HashSet<FunctionId> {
    let referenced = |expression: &ConstExpr| match *expression {
        ConstExpr::RefFunc(function) => Some(function),
        _ => None,
    };
    let mut doors: HashSet<FunctionId> = module.start.into_iter().collect();
    doors.extend(module.funcs.iter().map(walrus::Function::id).filter(|&id| is_import(module, id)));
    doors.extend(module.exports.iter().filter_map(|export| match export.item {
        ExportItem::Function(function) => Some(function),
        _ => None,
    }));
    doors.extend(module.globals.iter().filter_map(|global| match &global.kind {
        GlobalKind::Local(value) => referenced(value),
        GlobalKind::Import(_) => None,
    }));
    for element in module.elements.iter() {
        match &element.items {
            ElementItems::Functions(functions) => doors.extend(functions),
            ElementItems::Expressions(_, expressions) => doors.extend(expressions.iter().filter_map(referenced)),
        }
    }
    for (id, function) in module.funcs.iter_local() {
        for call in code::instructions(function).filter(|instruction| code::is_tail_call(instruction)) {
            doors.insert(id);
            if let Instr::ReturnCall(call) = call {
                doors.insert(call.func);
            }
        }
    }
    doors
}

fn is_import(module: &Module, function: FunctionId) -> bool {
    matches!(module.funcs.get(function).kind, walrus::FunctionKind::Import(_))
}
