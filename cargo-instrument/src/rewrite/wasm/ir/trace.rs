//! The module's half of the `trace` and `time` probes. The loader has the clock and keeps the stack of open frames.
//!
//! wasm cannot catch a trap, so the loader must learn afterwards that a trap has removed frames. It learns this at the
//! *entry points*, the functions that the host can call as well as the module. The module sets a global, `calling`,
//! just before it calls one. An entry point that finds the global clear was therefore called by the host, and any
//! frames that were opened since the host last had control no longer exist.

use foldhash::HashSet;
use walrus::ir::{BinaryOp, Call, Instr, LocalId, UnaryOp, Value};
use walrus::{
    ConstExpr, ElementItems, ExportItem, FunctionBuilder, FunctionId, GlobalId, GlobalKind, InstrSeqBuilder,
    LocalFunction, Module, ValType,
};

use super::code::{self, Exit};
use super::sampler::Sampler;
use crate::formats::profile::layout;
use crate::model::blocks::CounterId;
use crate::model::probe::Probe;
use crate::rewrite::wasm::loader::ProbeImport;
use crate::rewrite::wasm::sites::Sites;

const NAMESPACE: &str = "cargo-instrument";
/// wasm-bindgen turns a namespace into a JavaScript `import`, and this one is an empty module everywhere.
const IMPORTABLE_NAMESPACE: &str = "data:text/javascript,";

pub struct Tracer {
    /// `(function, kind) -> frame`. Under `time`, the sampler has its own way to call it.
    enter: FunctionId,
    /// `(frame, kind)`
    exit: FunctionId,
    host_called: FunctionId,
    trapping: FunctionId,
    calling: GlobalId,
    /// The entry points, and the imports, which lead to the host.
    entry_points: HashSet<FunctionId>,
    imports: HashSet<FunctionId>,
    frame: LocalId,
    was_calling: LocalId,
    /// Under `time`.
    sampler: Option<Sampler>,
}

/// The entry points that a decoded module does not show.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    /// The input's own.
    pub imports: &'a [FunctionId],
    /// The caller of each tail call, and its callee if the call is direct.
    pub tail_calls: &'a [FunctionId],
}

/// A function whose calls get frames.
#[derive(Clone, Copy)]
pub struct Traced {
    site: usize,
    /// The loader knows a function by the counter of its calls.
    function: CounterId,
    /// Whether the sampler must list its skipped calls for its callees.
    has_callees: bool,
}

/// What an instruction may lead to.
#[derive(Clone, Copy, PartialEq)]
enum Announced {
    EntryPoint,
    Import,
    Trap,
}

impl Tracer {
    /// Gives `None` for a probe that has no frames.
    pub fn new(
        module: &mut Module,
        probe: Probe,
        sites: &Sites,
        reach: Reach,
        before_bindgen: bool,
        imports: &mut Vec<ProbeImport>,
    ) -> Option<Self> {
        let enter_parameters: &[ValType] = match probe {
            Probe::Trace => &[ValType::I32; 2],
            Probe::Time => &[ValType::I32; 4],
            Probe::Count | Probe::Lines | Probe::Log | Probe::Hooks => return None,
        };
        let entry_points = entry_points(module, reach);
        let namespace = if before_bindgen { IMPORTABLE_NAMESPACE } else { NAMESPACE };
        let mut import = |name: &str, parameters: &[ValType], results: &[ValType]| {
            imports.push(ProbeImport { module: namespace.to_owned(), name: name.to_owned() });
            code::import_function(module, namespace, name, parameters, results)
        };
        let mut tracer = Self {
            enter: import("enter", enter_parameters, &[ValType::I32]),
            exit: import("exit", &[ValType::I32; 2], &[]),
            host_called: import("hostCalled", &[], &[]),
            trapping: import("trapping", &[], &[]),
            calling: module.globals.add_local(ValType::I32, true, false, ConstExpr::Value(Value::I32(0))),
            entry_points,
            imports: reach.imports.iter().copied().collect(),
            frame: module.locals.add(ValType::I32),
            was_calling: module.locals.add(ValType::I32),
            sampler: None,
        };
        if probe == Probe::Time {
            let functions = (sites.list.len() + sites.skipped.len()) as u32;
            tracer.sampler = Some(Sampler::new(module, tracer.enter, tracer.frame, sites.list.len(), functions));
        }
        tracer.export_helpers(module);
        Some(tracer)
    }

    fn export_helpers(&self, module: &mut Module) {
        let mut abandon = FunctionBuilder::new(&mut module.types, &[], &[]);
        self.set_calling(&mut abandon.func_body(), false);
        let abandon = abandon.finish(Vec::new(), &mut module.funcs);
        module.exports.add("__instrument_abandon_call", abandon);

        // Runs the probes of an empty function as often as its argument says, so that the loader can time them.
        let rounds = module.locals.add(ValType::I32);
        let mut rehearse = FunctionBuilder::new(&mut module.types, &[ValType::I32], &[]);
        rehearse.func_body().loop_(None, |code| {
            let again = code.id();
            match &self.sampler {
                Some(sampler) => sampler.rehearse(code),
                None => self.call_enter(code, CounterId::new(0), layout::ENTER),
            }
            self.call_exit(code, Exit::Return);
            code.local_get(rounds).i32_const(1).binop(BinaryOp::I32Sub).local_tee(rounds).br_if(again);
        });
        let rehearse = rehearse.finish(vec![rounds], &mut module.funcs);
        module.exports.add("__instrument_rehearse", rehearse);
    }

    pub fn is_entry_point(&self, function: FunctionId) -> bool {
        self.entry_points.contains(&function)
    }

    /// Announces the function's calls of entry points, and its explicit traps. Every function does, selected or not.
    pub fn announce_calls(&self, function: &mut LocalFunction) {
        let classify = |instruction: &Instr| match instruction {
            Instr::Call(Call { func }) if self.is_entry_point(*func) => {
                Some(if self.imports.contains(func) { Announced::Import } else { Announced::EntryPoint })
            }
            Instr::CallIndirect(_) | Instr::CallRef(_) => Some(Announced::EntryPoint),
            Instr::Unreachable(_) => Some(Announced::Trap),
            _ => None,
        };
        let sampler = |announced| self.sampler.as_ref().filter(|_| announced == Announced::Import);
        let before = |code: &mut InstrSeqBuilder, announced| {
            sampler(announced).inspect(|sampler| sampler.before_host(code));
            if announced == Announced::Trap { _ = code.call(self.trapping) } else { self.set_calling(code, true) }
        };
        let after = |code: &mut InstrSeqBuilder, announced| {
            if announced != Announced::Trap {
                self.set_calling(code, false);
            }
            sampler(announced).inspect(|sampler| sampler.after_host(code));
        };
        code::surround(function, classify, before, after);
    }

    fn set_calling(&self, code: &mut InstrSeqBuilder, calling: bool) {
        code.i32_const(calling.into()).global_set(self.calling);
    }

    pub fn enter_entry_point(&self, code: &mut InstrSeqBuilder) {
        code.global_get(self.calling).local_tee(self.was_calling).unop(UnaryOp::I32Eqz);
        code::when(code, |code| {
            code.call(self.host_called);
            self.sampler.as_ref().inspect(|sampler| sampler.clear_hidden(code));
        });
        self.set_calling(code, false);
    }

    /// The caller may be an import or another module, which goes on to call further entry points.
    pub fn leave_entry_point(&self, code: &mut InstrSeqBuilder, exit: Exit) {
        if exit != Exit::Exception {
            code.local_get(self.was_calling).global_set(self.calling);
        }
    }

    /// Call this before anything is added to the function's code.
    pub fn traced(&self, site: usize, calls: CounterId, function: &LocalFunction) -> Traced {
        Traced { site, function: calls, has_callees: self.sampler.is_some() && code::makes_calls(function) }
    }

    /// `is_fresh` tells a new call from one that Go or Asyncify resumes.
    pub fn open_frame(&self, code: &mut InstrSeqBuilder, traced: Traced, is_fresh: bool) {
        let Traced { site, function, has_callees } = traced;
        match &self.sampler {
            Some(sampler) if is_fresh => sampler.enter(code, site, function, has_callees),
            Some(sampler) => sampler.resume(code, function, has_callees),
            None => self.call_enter(code, function, if is_fresh { layout::ENTER } else { layout::INHERITED }),
        }
    }

    pub fn close_frame(&self, code: &mut InstrSeqBuilder, traced: Traced, exit: Exit) {
        match &self.sampler {
            Some(sampler) => sampler.leave(code, traced.has_callees, |code| self.call_exit(code, exit)),
            None => self.call_exit(code, exit),
        }
    }

    /// `kind` is the kind of the event.
    fn call_enter(&self, code: &mut InstrSeqBuilder, function: CounterId, kind: u64) {
        code.i32_const(function.raw().cast_signed()).i32_const(kind as i32).call(self.enter).local_set(self.frame);
    }

    fn call_exit(&self, code: &mut InstrSeqBuilder, exit: Exit) {
        let kind = if exit == Exit::Exception { layout::UNWOUND } else { layout::EXIT };
        code.local_get(self.frame).i32_const(kind as i32).call(self.exit);
    }
}

/// The imports, the functions that the host can get a reference to, and the caller and callee of each tail call, since
/// no code runs after one to clear `calling`. The code's `ref.func` instructions need no search: validation lets them
/// name only functions that an export, an element segment or a global also names.
fn entry_points(module: &Module, Reach { imports, tail_calls }: Reach) -> HashSet<FunctionId> {
    let referenced = |expression: &ConstExpr| match *expression {
        ConstExpr::RefFunc(function) => Some(function),
        _ => None,
    };
    let mut entry_points: HashSet<FunctionId> = module.start.into_iter().collect();
    entry_points.extend(imports);
    entry_points.extend(module.exports.iter().filter_map(|export| match export.item {
        ExportItem::Function(function) => Some(function),
        _ => None,
    }));
    entry_points.extend(module.globals.iter().filter_map(|global| match &global.kind {
        GlobalKind::Local(value) => referenced(value),
        GlobalKind::Import(_) => None,
    }));
    for element in module.elements.iter() {
        match &element.items {
            ElementItems::Functions(functions) => entry_points.extend(functions),
            ElementItems::Expressions(_, expressions) => entry_points.extend(expressions.iter().filter_map(referenced)),
        }
    }
    entry_points.extend(tail_calls);
    entry_points
}
