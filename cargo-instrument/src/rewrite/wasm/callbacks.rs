//! Finds the user's logger and hooks, each an import or a function of the module itself, and the functions that must
//! not call them.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::calls;
use super::signatures::Signatures;
use super::wrappers::{self, Export};
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;
use crate::model::plan::Plan;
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

pub struct Callback<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// The module's own function of that name, unless the module imports the name too.
    pub defined: Option<WasmIndex>,
}

#[derive(Default)]
pub struct Callbacks<'a> {
    pub enter: Option<Callback<'a>>,
    pub exit: Option<Callback<'a>>,
    /// The functions that the callees of the module's own callbacks reach. If a hook calls `malloc`, a probe in a helper
    /// of `malloc` would enter `malloc` again while the program is in the middle of it.
    indirect_callees: HashSet<WasmIndex>,
}

impl<'a> Callbacks<'a> {
    pub fn find(module: &Outline, signatures: &Signatures, plan: &'a Plan) -> Result<Self> {
        let options = &plan.options;
        let (namespace, enter, exit) = match options.probe {
            Probe::Log => (&options.logger_module, Some(&options.logger_name), None),
            Probe::Hooks => (&options.hooks_module, options.enter_hook.as_ref(), options.exit_hook.as_ref()),
            _ => return Ok(Self::default()),
        };
        let find = |name: &'a String| {
            let is_imported =
                module.imported_functions.iter().any(|import| import.module == namespace && import.name == name);
            let defined = (plan.entries.iter().map(|entry| &entry.function))
                .find(|function| !is_imported && (function.symbol == *name || function.aliases.contains(name)))
                .map(|function| unwrapped(module, signatures, WasmIndex(function.id.0), name));
            anyhow::Ok(Callback { namespace, name, defined: defined.transpose()? })
        };
        let found = Self { enter: enter.map(find).transpose()?, exit: exit.map(find).transpose()?, ..Self::default() };
        let callees = |function| calls::callees(module, function);
        let indirect_callees = calls::reachable(module, found.defined().flat_map(callees).flat_map(callees), |_| true);
        Ok(Self { indirect_callees, ..found })
    }

    /// The callbacks that the module defines.
    pub fn defined(&self) -> impl Iterator<Item = WasmIndex> {
        self.enter.iter().chain(&self.exit).filter_map(|callback| callback.defined)
    }

    /// Why the function cannot call these callbacks, if it cannot.
    pub fn skip_reason(&self, module: &Outline, function: WasmIndex, symbol: &str) -> Option<&'static str> {
        self.defined().next()?;
        if self.defined().any(|callback| callback == function) {
            return Some("the probes call it");
        }
        if self.indirect_callees.contains(&function) {
            return Some(
                "it runs in the middle of a function that the logger or hooks call, which may not be reentrant",
            );
        }
        let lacks_stack =
            module.has_shared_memory && (module.start == Some(function) || THREAD_STARTUP.contains(&symbol));
        lacks_stack.then_some("a new thread runs it before it has a stack for the logger or hooks")
    }
}

/// The function behind a WASI command's export. Calling the export itself would run the program's constructors and
/// exit handlers at every probe.
fn unwrapped(module: &Outline, signatures: &Signatures, function: WasmIndex, name: &str) -> Result<WasmIndex> {
    match wrappers::classify(module, signatures, function) {
        Export::Plain => Ok(function),
        Export::Wraps(inner) => Ok(inner),
        Export::Merged => bail!(
            "the export `{name}` cannot be the logger or a hook: like `_start`, it runs the program's constructors or \
             exit handlers; rewrite the module before wasm-opt merges those into it, or have the host supply it"
        ),
    }
}
