//! The user's logger and hooks, each an import or a function of the module itself.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use walrus::{FunctionBuilder, FunctionId, GlobalId, InstrSeqBuilder, Module, ValType};

use super::calls;
use super::counters::add_global;
use super::labels::{Labels, push_integer};
use super::loader::ProbeImport;
use super::wrappers::{self, Export};
use crate::model::plan::{LabelId, Plan};
use crate::model::probe::Probe;

/// Threads start in these before they have a stack of their own, so a callback in the module cannot run there.
const THREAD_STARTUP: [&str; 9] = [
    "wasi_thread_start",
    "__wasm_init_memory",
    "__wasm_init_tls",
    "__wasm_apply_tls_relocs",
    "_emscripten_thread_init",
    "_emscripten_stack_restore",
    "emscripten_stack_init",
    "emscripten_stack_set_limits",
    "stackRestore",
];

/// A function of `(function id, label)`.
#[derive(Clone, Copy, Debug)]
pub struct Callback {
    function: FunctionId,
    parameters: [ValType; 2],
}

#[derive(Debug, Default)]
pub struct Callbacks {
    pub enter: Option<Callback>,
    pub exit: Option<Callback>,
    /// Set while a callback of the module runs. What it calls is then neither reported nor counted.
    pub busy: Option<GlobalId>,
    /// The callbacks that the module defines.
    defined: Vec<FunctionId>,
    /// The functions that the callees of `defined` reach. If a hook calls `malloc`, a probe in a helper of `malloc` would
    /// enter `malloc` again while the program is in the middle of it.
    indirect_callees: HashSet<FunctionId>,
    /// The imports that were added for the callbacks that the module neither defines nor imports.
    pub imports: Vec<ProbeImport>,
}

impl Callbacks {
    /// `functions` holds the input's functions by index.
    pub fn resolve(module: &mut Module, functions: &[FunctionId], plan: &Plan, labels: &Labels) -> Result<Self> {
        let options = &plan.options;
        let (namespace, enter, exit) = match options.probe {
            Probe::Log => (&options.logger_module, Some(&options.logger_name), None),
            Probe::Hooks => (&options.hooks_module, options.enter_hook.as_ref(), options.exit_hook.as_ref()),
            Probe::Count | Probe::Lines | Probe::Trace => return Ok(Self::default()),
        };
        let mut callbacks = Self::default();
        let mut resolve = |name: &String| {
            let defined = (plan.entries.iter().map(|entry| &entry.function))
                .find(|function| function.symbol == *name || function.aliases.contains(name))
                .map(|function| functions[function.id.0 as usize]);
            callbacks.find_or_import(module, namespace, name, defined, labels.ty())
        };
        let (enter, exit) = (enter.map(&mut resolve).transpose()?, exit.map(&mut resolve).transpose()?);
        let callees = |function| calls::callees(module, function);
        let indirect_callees = callbacks.defined.iter().copied().flat_map(callees).flat_map(callees);
        let indirect_callees = calls::reachable(module, indirect_callees, |_| true);
        Ok(Self { enter, exit, indirect_callees, ..callbacks })
    }

    fn find_or_import(
        &mut self,
        module: &mut Module,
        namespace: &str,
        name: &str,
        defined: Option<FunctionId>,
        label: ValType,
    ) -> Result<Callback> {
        if let Ok(function) = module.imports.get_func(namespace, name) {
            let parameters = parameters(module, function, label, &format!("the import `{namespace}.{name}`"))?;
            return Ok(Callback { function, parameters });
        }
        if let Some(function) = defined {
            let function = unwrapped(module, function, name)?;
            let parameters = parameters(module, function, label, &format!("the module's function `{name}`"))?;
            self.defined.push(function);
            let busy = *self.busy.get_or_insert_with(|| add_global(module, ValType::I32));
            return Ok(Callback { function: add_guard(module, function, parameters, busy), parameters });
        }
        let parameters = [ValType::I32, label];
        let import = ProbeImport { module: namespace.to_owned(), name: name.to_owned() };
        let function = import.add(module, &parameters, &[]);
        self.imports.push(import);
        Ok(Callback { function, parameters })
    }

    /// Why the function cannot call these callbacks, if it cannot.
    pub fn skip_reason(&self, module: &Module, function: FunctionId, symbol: &str) -> Option<&'static str> {
        if self.defined.contains(&function) {
            return Some("the probes call it");
        }
        if self.indirect_callees.contains(&function) {
            return Some(
                "it runs in the middle of a function that the logger or hooks call, which may not be reentrant",
            );
        }
        let lacks_stack = self.busy.is_some()
            && module.memories.iter().any(|memory| memory.shared)
            && (module.start == Some(function) || THREAD_STARTUP.contains(&symbol));
        lacks_stack.then_some("a new thread runs it before it has a stack for the logger or hooks")
    }
}

impl Callback {
    pub fn call(
        self,
        code: &mut InstrSeqBuilder,
        id: crate::model::function::FunctionId,
        labels: &Labels,
        label: LabelId,
    ) {
        push_integer(code, self.parameters[0], id.0.into());
        labels.push(code, label, self.parameters[1]);
        code.call(self.function);
    }
}

/// The function behind a WASI command's export. Calling the export itself would run the program's constructors and
/// exit handlers at every probe.
fn unwrapped(module: &Module, function: FunctionId, name: &str) -> Result<FunctionId> {
    match wrappers::classify(module, function) {
        Export::Plain => Ok(function),
        Export::Wraps(inner) => Ok(inner),
        Export::Merged => bail!(
            "the export `{name}` cannot be the logger or a hook: like `_start`, it runs the program's constructors or \
             exit handlers; rewrite the module before wasm-opt merges those into it, or have the host supply it"
        ),
    }
}

/// Either integer type holds an id, so hooks declared with two pointers serve in a 64-bit memory too.
fn parameters(module: &Module, function: FunctionId, label: ValType, what: &str) -> Result<[ValType; 2]> {
    let (parameters, results) = module.types.params_results(module.funcs.get(function).ty());
    let fits =
        matches!(*parameters, [ValType::I32 | ValType::I64, second] if second == label || second == ValType::I64);
    ensure!(
        fits && results.is_empty(),
        "{what} cannot be the logger or a hook: it must take (i32, {label}) and return nothing; \
         change it, or choose another name"
    );
    Ok([parameters[0], parameters[1]])
}

/// Adds a function that calls `callback` with `busy` set.
fn add_guard(module: &mut Module, callback: FunctionId, parameters: [ValType; 2], busy: GlobalId) -> FunctionId {
    let [id, label] = parameters.map(|ty| module.locals.add(ty));
    let mut builder = FunctionBuilder::new(&mut module.types, &parameters, &[]);
    let mut code = builder.func_body();
    code.i32_const(1).global_set(busy).local_get(id).local_get(label).call(callback).i32_const(0).global_set(busy);
    builder.finish(vec![id, label], &mut module.funcs)
}
