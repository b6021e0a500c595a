//! Puts the probes' calls into a decoded module, after the code that counts each entry and before each exit.

use anyhow::Result;
use foldhash::HashMap;
use rayon::prelude::*;
use walrus::ir::{BinaryOp, InstrSeqType, LocalId, UnaryOp};
use walrus::{FunctionId, GlobalId, InstrSeqBuilder, LocalFunction, Module, TypeId, ValType};

use super::batches::{self, Bodies};
use super::callbacks::Callee;
use super::code::{self, Exceptions, Exit};
use super::labels::{Labels, Place};
use super::survey::Survey;
use super::trace::{Reach, Traced, Tracer};
use crate::formats::wasm::{GlobalIndex, Outline};
use crate::model::function::WasmIndex;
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

/// What decides the calls that a module gets.
pub struct Calls<'a> {
    pub input: &'a Outline<'a>,
    pub plan: &'a Plan,
    pub sites: &'a Sites<'a>,
    pub counters: &'a Counters,
    pub callbacks: &'a Callbacks<'a>,
}

/// What the calls needed besides code.
#[derive(Default)]
pub struct Added {
    pub imports: Vec<ProbeImport>,
    pub warnings: Vec<String>,
}

impl Calls<'_> {
    /// `spliced` is the input with its counters.
    pub fn add_to(&self, spliced: &[u8]) -> Result<(Vec<u8>, Added)> {
        let place = Place::choose(self.input, self.plan)?;
        let has_exits = self.callbacks.exit.is_some() || matches!(self.plan.options.probe, Probe::Trace | Probe::Time);
        let survey = has_exits.then(|| Survey::of(self.input)).transpose()?;
        let insert = |module: &mut Module, bodies| self.insert(module, bodies, &place, survey.as_ref());
        batches::edit(&Outline::read(spliced)?, insert)
    }

    /// There is a `survey` if the probe has exits.
    fn insert(&self, module: &mut Module, bodies: Bodies, place: &Place, survey: Option<&Survey>) -> Result<Added> {
        let Self { input, plan, sites, counters, callbacks } = *self;
        let Added { mut imports, mut warnings } = Added::default();
        let functions: Vec<FunctionId> = module.funcs.iter().map(walrus::Function::id).collect();
        let globals: Vec<GlobalId> = module.globals.iter().map(walrus::Global::id).collect();
        let before_bindgen = bindgen::is_pending(input);
        let labels = Labels::add(module, plan, place, &mut warnings)?;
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
        // A batch that is still to come may turn out to name a function that does not exist.
        let tail_calls = survey.iter().flat_map(|survey| &survey.tail_calls);
        let tail_calls = Vec::from_iter(tail_calls.filter_map(|index| functions.get(index.0 as usize).copied()));
        let (imported, defined) = functions.split_at(input.imported_functions.len());
        let reach = Reach { imports: imported, tail_calls: &tail_calls };
        let tracer = Tracer::new(module, plan.options.probe, sites, reach, before_bindgen, &mut imports);
        let exceptions = survey.and_then(|it| exceptions(module, it.exceptions, tracer.is_some(), &mut warnings));
        let block_types = survey.map(|_| block_types(module, defined)).unwrap_or_default();

        let is_own = |index: WasmIndex| input.body(index).is_some() && !sites.left_alone.contains_key(&index);
        let own: HashMap<_, _> = bodies.into_iter().filter(|it| is_own(it.0)).map(|(index, id)| (id, index)).collect();
        let scratch = module.locals.add(ValType::I32);
        let probes = Probes { sites, counters, globals, labels, enter, exit, tracer, exceptions, scratch };
        module.funcs.par_iter_local_mut().for_each(|(id, function)| {
            let Some(index) = own.get(&id) else { return };
            let site = sites.list.binary_search_by_key(index, Site::index).ok();
            let results = block_types.get(&function.ty()).copied();
            probes.edit(functions[index.0 as usize], function, site, results);
        });
        Ok(Added { imports, warnings })
    }
}

impl Probes<'_> {
    fn global(&self, index: GlobalIndex) -> GlobalId {
        self.globals[index.0 as usize]
    }

    /// `id` is what calls name. `site` is the function's position among the sites. `results` is the type of a block around the function's code,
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
fn block_types(module: &mut Module, functions: &[FunctionId]) -> HashMap<TypeId, InstrSeqType> {
    let mut types = HashMap::default();
    for ty in functions.iter().map(|&function| module.funcs.get(function).ty()) {
        types.entry(ty).or_insert_with(|| {
            let results = module.types.results(ty).to_vec();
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
