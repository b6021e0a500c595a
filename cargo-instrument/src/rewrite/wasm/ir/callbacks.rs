//! Calls of the user's logger and hooks.

use anyhow::{Result, ensure};
use walrus::{FunctionBuilder, FunctionId, GlobalId, InstrSeqBuilder, Module, ValType};

use super::code::import_function;
use super::labels::{Labels, push_integer};
use crate::rewrite::wasm::callbacks::Callback;
use crate::rewrite::wasm::loader::ProbeImport;
use crate::rewrite::wasm::sites::Site;

/// A function of `(function id, label)`.
#[derive(Clone, Copy, Debug)]
pub struct Callee {
    function: FunctionId,
    parameters: [ValType; 2],
}

impl Callee {
    /// `defined` is the callback if the module defines it, and the global that is set while it runs. If the module
    /// neither defines nor imports it, an import is added to the module and to `imports`.
    pub fn resolve(
        module: &mut Module,
        &Callback { namespace, name, .. }: &Callback,
        defined: Option<(FunctionId, GlobalId)>,
        label: ValType,
        imports: &mut Vec<ProbeImport>,
    ) -> Result<Self> {
        if let Some((function, busy)) = defined {
            let parameters = parameters(module, function, label, &format!("the module's function `{name}`"))?;
            return Ok(Self { function: add_guard(module, function, parameters, busy), parameters });
        }
        if let Ok(function) = module.imports.get_func(namespace, name) {
            let parameters = parameters(module, function, label, &format!("the import `{namespace}.{name}`"))?;
            return Ok(Self { function, parameters });
        }
        let parameters = [ValType::I32, label];
        imports.push(ProbeImport { module: namespace.to_owned(), name: name.to_owned() });
        Ok(Self { function: import_function(module, namespace, name, &parameters, &[]), parameters })
    }

    pub fn call(self, code: &mut InstrSeqBuilder, site: &Site, labels: &Labels) {
        push_integer(code, self.parameters[0], site.id.0.into());
        labels.push(code, site.label, self.parameters[1]);
        code.call(self.function);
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
