//! Finds how a command component starts and how it exits.

use std::collections::HashSet;

use wasmparser::{ComponentExport, ComponentExternalKind, ComponentInstance, ExternalKind, Instance};

use crate::formats::wasm::component::{self, Component, InstanceOrigin, Origin, Scope};
use crate::model::function::WasmIndex;

/// The export that makes a component a command of WASI 0.2.
pub fn interface<'s, 'a>(root: &'s Scope<'a>) -> Option<&'s ComponentExport<'a>> {
    root.exports().find(|it| it.kind == ComponentExternalKind::Instance && it.name.0.starts_with("wasi:cli/run@0.2."))
}

/// Where the function `run` of that export comes from.
pub fn entry(component: &Component, interface: &ComponentExport) -> Option<Origin> {
    let root = component.root();
    let InstanceOrigin::Defined(instance) = root.instances.get(interface.index as usize)? else { return None };
    if let ComponentInstance::Instantiate { component_index, .. } = *instance {
        // wit-component passes the function through a component that does nothing but give it the interface's name.
        let wrapper = &component.scopes[(*root.components.get(component_index as usize)?)?];
        (wrapper.core_instances.is_empty() && wrapper.instances.is_empty()).then_some(())?;
    }
    let functions = component::members(instance).into_iter().filter(|&(kind, _)| kind == ComponentExternalKind::Func);
    let [(_, function)] = Vec::from_iter(functions)[..] else { return None };
    root.functions.get(function as usize).copied()
}

/// The imports of one of the root's core instances that are functions of `wasi:cli/exit`.
pub fn exits(component: &Component, instance: u32, module: usize) -> Vec<WasmIndex> {
    let root = component.root();
    let Instance::Instantiate { args, .. } = &root.core_instances[instance as usize] else { return Vec::new() };
    let is_exit = |core_function: u32| {
        let Origin::Lowered { function } = *root.core_functions.get(core_function as usize)? else { return None };
        let Origin::ExportOf { instance } = *root.functions.get(function as usize)? else { return None };
        let InstanceOrigin::Imported(interface) = root.instances.get(instance as usize)? else { return None };
        Some(interface.starts_with("wasi:cli/exit@"))
    };
    let mut exits = HashSet::new();
    for argument in args {
        let Some(Instance::FromExports(exports)) = root.core_instances.get(argument.index as usize) else { continue };
        let given = exports.iter().filter(|it| it.kind == ExternalKind::Func && is_exit(it.index) == Some(true));
        exits.extend(given.map(|export| (argument.name, export.name)));
    }
    let imports = (0..).map(WasmIndex).zip(&component.modules[module].outline.imported_functions);
    imports.filter_map(|(index, import)| exits.contains(&(import.module, import.name)).then_some(index)).collect()
}
