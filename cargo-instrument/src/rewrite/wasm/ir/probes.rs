//! Puts the probes' calls into a decoded module, after the code that counts each entry and before each exit.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;
use walrus::ir::{BinaryOp, InstrSeqType, LocalId, UnaryOp};
use walrus::{FunctionId, GlobalId, InstrSeqBuilder, LocalFunction, Module, TypeId, ValType};

use super::callbacks::Callee;
use super::code::{self, Exceptions, Exit, Survey};
use super::labels::Labels;
use super::trace::{Traced, Tracer};
use crate::formats::wasm::{GlobalIndex, Outline};
use crate::model::plan::Plan;
use crate::model::probe::Probe;
use crate::rewrite::wasm::bindgen;
use crate::rewrite::wasm::callbacks::{Callback, Callbacks};
use crate::rewrite::wasm::counters::Counters;
use crate::rewrite::wasm::loader::ProbeImport;
use crate::rewrite::wasm::resume::{ASYNCIFY_UNWINDING, Resumable};
use crate::rewrite::wasm::sites::{Site, Sites};

/// What the probes of all functions share.
struct Probes<'a> {
    sites: &'a Sites<'a>,
    counters: &'a Counters,
    /// The spliced module's globals, by index.
    globals: Vec<GlobalId>,
    labels: Labels,
    enter: Option<Callee>,
    exit: Option<Callee>,
    tracer: Option<Tracer>,
    exceptions: Option<Exceptions>,
    /// Holds the result of a Go function.
    scratch: LocalId,
}

/// Gives the imports that it adds.
pub fn insert(
    module: &mut Module,
    input: &Outline,
    plan: &Plan,
    sites: &Sites,
    counters: &Counters,
    callbacks: &Callbacks,
    warnings: &mut Vec<String>,
) -> Result<Vec<ProbeImport>> {
    let functions: Vec<FunctionId> = module.funcs.iter().map(walrus::Function::id).collect();
    let globals: Vec<GlobalId> = module.globals.iter().map(walrus::Global::id).collect();
    let before_bindgen = bindgen::is_pending(input);
    let labels = Labels::add(module, input, plan, warnings)?;
    let mut imports = Vec::new();
    let mut resolve = |callback: &Callback| {
        let defined = callback.defined.zip(counters.busy);
        let defined = defined.map(|(function, busy)| (functions[function.0 as usize], globals[busy.0 as usize]));
        Callee::resolve(module, callback, defined, labels.ty(), &mut imports)
    };
    let enter = callbacks.enter.as_ref().map(&mut resolve).transpose()?;
    let exit = callbacks.exit.as_ref().map(&mut resolve).transpose()?;
    if let Some(import) = imports.first().filter(|import| before_bindgen && import.module == "env") {
        warnings.push(format!(
            "wasm-bindgen will turn the import `env.{}` into `import \"env\"`, which a page cannot resolve without \
             an import map; instrument wasm-bindgen's output instead, or name a JavaScript module for the import",
            import.name
        ));
    }
    let has_exits = exit.is_some() || matches!(plan.options.probe, Probe::Trace | Probe::Time);
    let survey = if has_exits { Survey::of(module) } else { Survey::default() };
    let tracer = Tracer::new(module, plan.options.probe, sites, &survey, before_bindgen, &mut imports);
    let exceptions = if has_exits { exceptions(module, survey.exceptions, tracer.is_some(), warnings) } else { None };
    let block_types = if has_exits { block_types(module) } else { HashMap::new() };

    let own = input.indexed_bodies().map(|(index, _)| index).filter(|index| !sites.left_alone.contains_key(index));
    let own: HashSet<FunctionId> = own.map(|index| functions[index.0 as usize]).collect();
    let site_of: HashMap<FunctionId, usize> =
        sites.list.iter().map(|site| functions[site.id.0 as usize]).zip(0..).collect();
    let scratch = module.locals.add(ValType::I32);
    let probes = Probes { sites, counters, globals, labels, enter, exit, tracer, exceptions, scratch };
    module.funcs.par_iter_local_mut().filter(|(id, _)| own.contains(id)).for_each(|(id, function)| {
        let results = block_types.get(&function.ty()).copied();
        probes.edit(id, function, site_of.get(&id).copied(), results);
    });
    Ok(imports)
}

impl Probes<'_> {
    fn global(&self, index: GlobalIndex) -> GlobalId {
        self.globals[index.0 as usize]
    }

    /// `site` is the function's position among the sites. `results` is the type of a block around the function's code,
    /// if the probe has exits.
    fn edit(&self, id: FunctionId, function: &mut LocalFunction, site: Option<usize>, results: Option<InstrSeqType>) {
        let traced = self.tracer.as_ref().zip(site);
        let traced = traced.map(|(tracer, n)| (tracer, tracer.traced(n, self.sites.list[n].calls, function)));
        if let Some(tracer) = &self.tracer {
            tracer.announce_calls(function);
        }
        let entry_point = self.tracer.as_ref().filter(|tracer| tracer.is_entry_point(id));
        if site.is_none() && entry_point.is_none() {
            return;
        }
        let counting = site.map(|n| code::take_through_set(function, self.global(self.counters.calls(n))));
        let site = site.map(|n| &self.sites.list[n]);
        if let Some(results) = results {
            code::on_exit(function, results, site.and(self.exceptions), |code, exit| {
                site.inspect(|site| self.exit(code, site, traced, exit));
                entry_point.inspect(|tracer| tracer.leave_entry_point(code, exit));
            });
        }
        code::prepend(function, |code| {
            entry_point.inspect(|tracer| tracer.enter_entry_point(code));
            code.instrs_mut().extend(counting.into_iter().flatten());
            site.inspect(|site| self.enter(code, site, traced));
        });
    }

    fn enter(&self, code: &mut InstrSeqBuilder, site: &Site, traced: Option<(&Tracer, Traced)>) {
        let fresh = |code: &mut InstrSeqBuilder| {
            self.enter.inspect(|callee| callee.call(code, site, &self.labels));
            traced.inspect(|&(tracer, traced)| tracer.open_frame(code, traced, true));
        };
        let resumed = |code: &mut InstrSeqBuilder| {
            traced.inspect(|&(tracer, traced)| tracer.open_frame(code, traced, false));
        };
        match self.counters.counted.filter(|_| self.counters.is_conditional(site)) {
            Some(counted) => _ = code.global_get(self.global(counted)).if_else(None, fresh, resumed),
            None => fresh(code),
        }
    }

    /// When Go or Asyncify suspends a function, a trace closes its frame, because a trace follows the real stack. The
    /// exit hook does not run then, because the call has not finished.
    fn exit(&self, code: &mut InstrSeqBuilder, site: &Site, traced: Option<(&Tracer, Traced)>, exit: Exit) {
        traced.inspect(|&(tracer, traced)| tracer.close_frame(code, traced, exit));
        let Some(callee) = self.exit else { return };
        let (resumable, busy) = (site.resumable.filter(|_| exit == Exit::Return), self.counters.busy);
        resumable.inspect(|&resumable| self.push_is_finished(code, resumable));
        busy.inspect(|&busy| _ = code.global_get(self.global(busy)).unop(UnaryOp::I32Eqz));
        if resumable.is_some() && busy.is_some() {
            code.binop(BinaryOp::I32And);
        }
        let call = |code: &mut InstrSeqBuilder| callee.call(code, site, &self.labels);
        if resumable.is_some() || busy.is_some() { code::when(code, call) } else { call(code) }
    }

    /// With the function's results on the stack, pushes whether the call is over rather than suspended.
    fn push_is_finished(&self, code: &mut InstrSeqBuilder, resumable: Resumable) {
        match resumable {
            Resumable::Go { .. } => code.local_tee(self.scratch).local_get(self.scratch).unop(UnaryOp::I32Eqz),
            Resumable::Asyncify { state } => {
                code.global_get(self.global(state)).i32_const(ASYNCIFY_UNWINDING).binop(BinaryOp::I32Ne)
            }
        };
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
fn exceptions(
    module: &Module,
    used: Option<Exceptions>,
    is_traced: bool,
    warnings: &mut Vec<String>,
) -> Option<Exceptions> {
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
