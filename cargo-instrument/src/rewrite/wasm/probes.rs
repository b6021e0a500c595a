//! Puts the plan's probes into a decoded module. Every probe counts calls, so any host can read a profile.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;
use walrus::ir::{BinaryOp, Instr, InstrSeqType, UnaryOp};
use walrus::{GlobalId, InstrSeqBuilder, LocalFunction, Module, TypeId, ValType};

use super::callback::Callbacks;
use super::code::{self, Exceptions, Exit};
use super::labels::Labels;
use super::loader::ProbeImport;
use super::resume::{Resumable, Suspension};
use super::trace::{Slot, Tracer};
use super::{bindgen, counters, limits};
use crate::formats::profile::layout;
use crate::formats::wasm::Outline;
use crate::model::function::FunctionId;
use crate::model::plan::{LabelId, Plan};
use crate::model::probe::Probe;
use crate::rewrite::interface::Skip;

pub struct Inserted {
    pub skipped: Vec<Skip>,
    pub imports: Vec<ProbeImport>,
    /// The function that reads the counters.
    pub accessor: walrus::FunctionId,
    pub warnings: Vec<String>,
}

/// A function that gets a probe.
struct Site {
    id: FunctionId,
    slot: Slot,
    label: LabelId,
    counter: GlobalId,
    resumable: Option<Resumable>,
}

/// What the probes of all functions share.
struct Probes {
    labels: Labels,
    callbacks: Callbacks,
    tracer: Option<Tracer>,
    exceptions: Option<Exceptions>,
}

/// Leaves the functions in `oversized` as they are.
pub fn insert(module: &mut Module, outline: &Outline, plan: &Plan, oversized: &[Skip]) -> Result<Inserted> {
    let functions: Vec<walrus::FunctionId> = module.funcs.iter().map(walrus::Function::id).collect();
    let before_bindgen = bindgen::is_pending(outline);
    let interpreted = if before_bindgen { bindgen::interpreted(module) } else { HashSet::new() };
    let mut left_alone: HashMap<_, &str> = interpreted.into_iter().map(|id| (id, bindgen::REASON)).collect();
    left_alone.extend(oversized.iter().map(|skip| (functions[skip.function.0 as usize], skip.reason.as_str())));

    let mut warnings = Vec::new();
    let suspension = Suspension::detect(outline, module);
    let labels = Labels::add(module, outline, plan, &mut warnings)?;
    let callbacks = Callbacks::resolve(module, &functions, plan, &labels)?;
    let tracer = (plan.options.probe == Probe::Trace).then(|| Tracer::new(module, before_bindgen));
    let has_exits = tracer.is_some() || callbacks.exit.is_some();
    let exceptions = if has_exits { exceptions(module, tracer.is_some(), &mut warnings) } else { None };
    if let Some(import) = callbacks.imports.first().filter(|import| before_bindgen && import.module == "env") {
        warnings.push(format!(
            "wasm-bindgen will turn the import `env.{}` into `import \"env\"`, which a page cannot resolve without \
             an import map; instrument wasm-bindgen's output instead, or name a JavaScript module for the import",
            import.name
        ));
    }

    let mut free_globals = limits::MAX_GLOBALS.saturating_sub(module.globals.iter().count());
    let (mut sites, mut counters, mut skipped) = (HashMap::new(), Vec::new(), Vec::new());
    for (slot, (entry, label)) in (0..).map(Slot).zip(plan.selected()) {
        let id = entry.function.id;
        let function = functions[id.0 as usize];
        let skip_reason = (left_alone.get(&function).copied())
            .or_else(|| callbacks.skip_reason(module, function, &entry.function.symbol))
            .or((free_globals == 0).then_some("engines allow the module no more globals to count in"));
        if let Some(reason) = skip_reason {
            skipped.push(Skip { function: id, reason: reason.to_owned() });
            continue;
        }
        free_globals -= 1;
        let counter = counters::add_global(module, ValType::I64);
        let resumable = suspension.and_then(|suspension| suspension.of(module, module.funcs.get(function)));
        counters.push((id, counter));
        sites.insert(function, Site { id, slot, label, counter, resumable });
    }

    let block_types = if has_exits { block_types(module) } else { HashMap::new() };
    let own: HashSet<_> = functions.into_iter().filter(|function| !left_alone.contains_key(function)).collect();
    let probes = Probes { labels, callbacks, tracer, exceptions };
    module.funcs.par_iter_local_mut().filter(|(id, _)| own.contains(id)).for_each(|(id, function)| {
        let results = block_types.get(&function.ty()).copied();
        probes.edit(id, function, sites.get(&id), results);
    });

    let accessor = counters::export(module, &counters);
    let imports = probes.tracer.map_or(probes.callbacks.imports, |tracer| tracer.imports);
    Ok(Inserted { skipped, imports, accessor, warnings })
}

impl Probes {
    /// `results` is the type of a block around the function's code, if the probe has exits.
    fn edit(
        &self,
        id: walrus::FunctionId,
        function: &mut LocalFunction,
        site: Option<&Site>,
        results: Option<InstrSeqType>,
    ) {
        if let Some(tracer) = &self.tracer {
            tracer.announce_calls(function);
        }
        let entry_point = self.tracer.as_ref().filter(|tracer| tracer.is_entry_point(id));
        if site.is_none() && entry_point.is_none() {
            return;
        }
        if let Some(results) = results {
            code::on_exit(function, results, site.and(self.exceptions), |code, exit| {
                site.inspect(|site| self.exit(code, site, exit));
                entry_point.inspect(|tracer| tracer.leave_entry_point(code, exit));
            });
        }
        code::prepend(function, |code| {
            entry_point.inspect(|tracer| tracer.enter_entry_point(code));
            site.inspect(|site| self.enter(code, site));
        });
    }

    fn enter(&self, code: &mut InstrSeqBuilder, site: &Site) {
        let fresh = |code: &mut InstrSeqBuilder| {
            counters::increment(code, site.counter);
            if let Some(callback) = self.callbacks.enter {
                callback.call(code, site.id, &self.labels, site.label);
            }
            if let Some(tracer) = &self.tracer {
                tracer.open_frame(code, site.slot, layout::ENTER);
            }
        };
        let resumed = |code: &mut InstrSeqBuilder| {
            if let Some(tracer) = &self.tracer {
                tracer.open_frame(code, site.slot, layout::INHERITED);
            }
        };
        site.resumable.as_ref().inspect(|resumable| resumable.push_is_fresh(code));
        if self.push_condition(code, site.resumable.is_some()) {
            code.if_else(None, fresh, resumed);
        } else {
            fresh(code);
        }
    }

    /// When Go or Asyncify suspends a function, a trace closes its frame, because a trace follows the real stack. The
    /// exit hook does not run then, because the call has not finished.
    fn exit(&self, code: &mut InstrSeqBuilder, site: &Site, exit: Exit) {
        if let Some(tracer) = &self.tracer {
            tracer.close_frame(code, exit);
        }
        let Some(callback) = self.callbacks.exit else { return };
        let call = |code: &mut InstrSeqBuilder| callback.call(code, site.id, &self.labels, site.label);
        let resumable = site.resumable.as_ref().filter(|_| exit == Exit::Return);
        resumable.inspect(|resumable| resumable.push_is_finished(code));
        if self.push_condition(code, resumable.is_some()) { code::when(code, call) } else { call(code) }
    }

    /// If the callbacks are in the module, pushes whether none is running, combined with the condition already on the
    /// stack if `has_condition`. Returns whether the stack now holds a condition.
    fn push_condition(&self, code: &mut InstrSeqBuilder, has_condition: bool) -> bool {
        let Some(busy) = self.callbacks.busy else { return has_condition };
        code.global_get(busy).unop(UnaryOp::I32Eqz);
        if has_condition {
            code.binop(BinaryOp::I32And);
        }
        true
    }
}

/// For each function's type, that of a block with the same results.
fn block_types(module: &mut Module) -> HashMap<TypeId, InstrSeqType> {
    let mut types = HashMap::new();
    for (_, function) in module.funcs.iter_local() {
        types.entry(function.ty()).or_insert_with(|| {
            let results = module.types.results(function.ty()).to_vec();
            InstrSeqType::new(&mut module.types, &[], &results)
        });
    }
    types
}

/// The exception instructions that exits may use without asking more of an engine than the module already does.
fn exceptions(module: &Module, is_traced: bool, warnings: &mut Vec<String>) -> Option<Exceptions> {
    let used = module.funcs.par_iter_local().find_map_first(|(_, function)| {
        code::instructions(function).find_map(|instruction| match instruction {
            Instr::Try(_) => Some(Exceptions::Legacy),
            Instr::TryTable(_) | Instr::ThrowRef(_) => Some(Exceptions::TryTable),
            _ => None,
        })
    });
    // With no handler in the module an exception ends in the host, and a trace closes its frames as after a trap.
    if used.is_some() || is_traced || module.tags.iter().next().is_none() {
        return used;
    }
    warnings.push(
        "the module can throw exceptions but catches none, so the exit hooks use the legacy `try` instruction, \
         which browsers and Node have and wasmtime lacks"
            .to_owned(),
    );
    Some(Exceptions::Legacy)
}
