//! The outline of a component: its core modules, the components nested in it, and what each of their index spaces holds.
//! An index is only recorded here. Nothing has checked that it exists.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use wasmparser::{
    CanonicalFunction, CanonicalOption, ComponentAlias, ComponentExport, ComponentExternalKind as Kind,
    ComponentInstance, ComponentOuterAliasKind, ExternalKind, Instance, Parser, Payload,
};

use super::{HEADER_SIZE, MAX_ENTRIES, Outline};
use crate::model::function::{Function, FunctionId, WasmIndex};
use crate::model::names::is_placeholder;

const MAX_DEPTH: usize = 32;
/// Of modules and components, at every depth together.
const MAX_NESTED: usize = 10_000;
/// Of sections and of their entries, at every depth together. A component that wraps Python has about 10,000.
const MAX_ITEMS: usize = 200_000;
const DAMAGED: &str = "this wasm component is truncated or damaged; build or download it again";

pub fn is_component(bytes: &[u8]) -> bool {
    // After the version comes the layer, which is 0 in a core module.
    matches!(bytes, [0, b'a', b's', b'm', _, _, 1, 0, ..])
}

/// The modules of a wasm file that hold its own code: the file itself, or those of a component.
pub fn core_modules(bytes: &[u8]) -> Result<Vec<CoreModule<'_>>> {
    if !is_component(bytes) {
        return Ok(vec![CoreModule { outline: Outline::read(bytes)?, first_id: 0, escapes: false }]);
    }
    Ok(Component::read(bytes)?.modules.into_iter().filter(|module| !module.is_glue()).collect())
}

pub struct Component<'a> {
    pub bytes: &'a [u8],
    /// At every depth, in the order of the file.
    pub modules: Vec<CoreModule<'a>>,
    /// The components at every depth, each after those that it holds or instantiates. The file itself is the last.
    pub scopes: Vec<Scope<'a>>,
}

pub struct CoreModule<'a> {
    pub outline: Outline<'a>,
    /// The id of its function 0. Ids run on from one module to the next.
    pub first_id: u32,
    /// Whether it is handed to a component or to the host, which may make instances that the file does not show.
    pub escapes: bool,
}

/// One component. Each of the lists from `modules` on is an index space.
#[derive(Default)]
pub struct Scope<'a> {
    pub header: Range<usize>,
    /// Each with its bytes, from its id on.
    pub sections: Vec<(Range<usize>, Content<'a>)>,
    pub imports: Vec<&'a str>,
    pub escapes: bool,
    /// Positions in [`Component::modules`] and [`Component::scopes`], for those that the file defines.
    pub modules: Vec<Option<usize>>,
    pub components: Vec<Option<usize>>,
    pub core_instances: Vec<Instance<'a>>,
    pub core_functions: Vec<Origin>,
    pub instances: Vec<InstanceOrigin<'a>>,
    pub functions: Vec<Origin>,
    pub types: usize,
    pub core_tables: usize,
    pub core_memories: usize,
}

pub enum Content<'a> {
    Module(usize),
    Component(usize),
    /// Each with its offset in the file.
    Exports(Vec<(usize, ComponentExport<'a>)>),
    Other,
}

/// Where a function or a core function comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    ExportOf {
        instance: u32,
    },
    Lowered {
        function: u32,
    },
    /// A function that is not async.
    Lifted {
        core_function: u32,
        post_return: Option<u32>,
    },
    Other,
}

#[derive(Clone)]
pub enum InstanceOrigin<'a> {
    Imported(&'a str),
    Defined(ComponentInstance<'a>),
    Other,
}

impl CoreModule<'_> {
    /// Whether it has no code but the stubs with which wit-component calls through a table.
    pub fn is_glue(&self) -> bool {
        self.outline.bodies.is_empty() || self.exports("$imports")
    }

    pub fn exports(&self, name: &str) -> bool {
        self.outline.exports.iter().any(|export| export.name == name)
    }

    pub fn id(&self, index: WasmIndex) -> FunctionId {
        FunctionId(self.first_id + index.0)
    }

    /// Its functions under their ids in the file. Their locations are those in the module.
    pub fn functions(&self) -> Vec<Function> {
        let mut functions = self.outline.functions();
        // What the adapter from WASI 0.1 exports is no part of the program's interface.
        let is_adapter = self.exports("cabi_import_realloc");
        for function in &mut functions {
            function.exported &= !is_adapter;
            function.id.0 += self.first_id;
            if self.first_id > 0 && is_placeholder(&function.symbol) {
                function.symbol = format!("wasm-function[{}]", function.id.0);
            }
        }
        functions
    }
}

impl<'a> Component<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut component = Self { bytes, modules: Vec::new(), scopes: Vec::new() };
        let mut open = vec![Scope { header: 0..HEADER_SIZE, ..Scope::default() }];
        let (mut is_in_module, mut next_id, mut items) = (false, 0, 0);
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload.context(DAMAGED)?;
            if is_in_module {
                is_in_module = !matches!(payload, Payload::End(_));
                continue;
            }
            if let Payload::End(_) = payload {
                component.scopes.extend(open.pop());
                if let Some(parent) = open.last_mut() {
                    let position = component.scopes.len() - 1;
                    parent.components.push(Some(position));
                    parent.sections.last_mut().context(DAMAGED)?.1 = Content::Component(position);
                }
                continue;
            }
            let Some((_, range)) = payload.as_section() else { continue };
            let content = bytes.get(range.clone()).context(DAMAGED)?;
            items += 1 + entries(&payload);
            ensure!(items <= MAX_ITEMS, "this wasm component has more than {MAX_ITEMS} definitions, the limit");
            ensure!(
                component.modules.len() + component.scopes.len() < MAX_NESTED,
                "this wasm component holds more than {MAX_NESTED} modules and components, the limit"
            );

            let (scope, outer) = open.split_last_mut().context(DAMAGED)?;
            let start = scope.sections.last().map_or(scope.header.end, |(previous, _)| previous.end);
            let is_component = matches!(payload, Payload::ComponentSection { .. });
            let found = if let Payload::ModuleSection { .. } = payload {
                let position = component.modules.len();
                let outline = Outline::read(content).with_context(|| format!("in its core module {position}"))?;
                let module = CoreModule { outline, first_id: next_id, escapes: false };
                if !module.is_glue() {
                    next_id += (module.outline.imported_functions.len() + module.outline.bodies.len()) as u32;
                }
                ensure!(next_id <= MAX_ENTRIES, "this wasm component has more than {MAX_ENTRIES} functions, the limit");
                component.modules.push(module);
                scope.modules.push(Some(position));
                is_in_module = true;
                Content::Module(position)
            } else {
                component.add(scope, outer, payload).context(DAMAGED)?
            };
            scope.sections.push((start..range.end, found));
            if is_component {
                ensure!(open.len() < MAX_DEPTH, "this wasm component is nested more than {MAX_DEPTH} deep, the limit");
                ensure!(content.len() >= HEADER_SIZE, DAMAGED);
                open.push(Scope { header: range.start..range.start + HEADER_SIZE, ..Scope::default() });
            }
        }
        ensure!(open.is_empty(), DAMAGED);
        component.spread_escapes();
        Ok(component)
    }

    /// The file itself.
    pub fn root(&self) -> &Scope<'a> {
        self.scopes.last().expect("reading ends with the root")
    }

    /// Those that are not glue, each with its position.
    pub fn own_modules(&self) -> impl Iterator<Item = (usize, &CoreModule<'a>)> {
        self.modules.iter().enumerate().filter(|(_, module)| !module.is_glue())
    }

    /// Records a section other than a module. `outer` are the components around `scope`.
    fn add(&mut self, scope: &mut Scope<'a>, outer: &[Scope], payload: Payload<'a>) -> wasmparser::Result<Content<'a>> {
        match payload {
            Payload::ComponentTypeSection(section) => scope.types += section.count() as usize,
            Payload::InstanceSection(section) => {
                section.into_iter().try_for_each(|instance| instance.map(|it| scope.core_instances.push(it)))?;
            }
            Payload::ComponentImportSection(section) => {
                for import in section {
                    let import = import?;
                    scope.imports.push(import.name.0);
                    scope.add(import.ty.kind(), Origin::Other, InstanceOrigin::Imported(import.name.0), None);
                }
            }
            Payload::ComponentAliasSection(section) => {
                section.into_iter().try_for_each(|alias| alias.map(|alias| scope.add_alias(alias, outer)))?;
            }
            Payload::ComponentCanonicalSection(section) => {
                section.into_iter().try_for_each(|function| function.map(|it| scope.add_canonical(&it)))?;
            }
            Payload::ComponentInstanceSection(section) => {
                for instance in section {
                    let instance = instance?;
                    for (kind, index) in members(&instance) {
                        self.let_escape(scope, kind, index);
                    }
                    scope.instances.push(InstanceOrigin::Defined(instance));
                }
            }
            Payload::ComponentExportSection(section) => {
                let exports = section.into_iter_with_offsets().collect::<Result<Vec<_>, _>>()?;
                for (_, export) in &exports {
                    // An export gives the item a second index.
                    let defined = self.let_escape(scope, export.kind, export.index);
                    let function = scope.functions.get(export.index as usize).copied().unwrap_or(Origin::Other);
                    scope.add(export.kind, function, InstanceOrigin::Other, defined);
                }
                return Ok(Content::Exports(exports));
            }
            _ => {}
        }
        Ok(Content::Other)
    }

    /// If the item is a module or a component of the file, marks it and gives its position.
    fn let_escape(&mut self, scope: &Scope, kind: Kind, index: u32) -> Option<usize> {
        match kind {
            Kind::Module => (*scope.modules.get(index as usize)?).inspect(|&it| self.modules[it].escapes = true),
            Kind::Component => (*scope.components.get(index as usize)?).inspect(|&it| self.scopes[it].escapes = true),
            _ => None,
        }
    }

    /// An unseen instance of a component makes unseen instances of all that the component instantiates.
    fn spread_escapes(&mut self) {
        for position in (0..self.scopes.len()).rev() {
            let (inner, [scope, ..]) = self.scopes.split_at_mut(position) else { continue };
            if scope.escapes {
                scope.module_instances().for_each(|(_, module)| self.modules[module].escapes = true);
                scope.component_instances().for_each(|(_, component)| inner[component].escapes = true);
            }
        }
    }
}

impl<'a> Scope<'a> {
    /// Each core instance of one of the file's modules, and that module's position.
    pub fn module_instances(&self) -> impl Iterator<Item = (u32, usize)> {
        (0..).zip(&self.core_instances).filter_map(|(index, instance)| match *instance {
            Instance::Instantiate { module_index, .. } => Some((index, (*self.modules.get(module_index as usize)?)?)),
            Instance::FromExports(_) => None,
        })
    }

    /// Each instance of one of the file's components, and that component's position.
    pub fn component_instances(&self) -> impl Iterator<Item = (u32, usize)> {
        (0..).zip(&self.instances).filter_map(|(index, instance)| match *instance {
            InstanceOrigin::Defined(ComponentInstance::Instantiate { component_index, .. }) => {
                Some((index, (*self.components.get(component_index as usize)?)?))
            }
            _ => None,
        })
    }

    pub fn exports(&self) -> impl Iterator<Item = &ComponentExport<'a>> {
        let lists = self.sections.iter().filter_map(|(_, content)| match content {
            Content::Exports(exports) => Some(exports),
            _ => None,
        });
        lists.flatten().map(|(_, export)| export)
    }

    /// Gives an item the next index of its kind. Only the argument for that kind is used.
    fn add(&mut self, kind: Kind, function: Origin, instance: InstanceOrigin<'a>, defined: Option<usize>) {
        match kind {
            Kind::Func => self.functions.push(function),
            Kind::Instance => self.instances.push(instance),
            Kind::Module => self.modules.push(defined),
            Kind::Component => self.components.push(defined),
            Kind::Type => self.types += 1,
            Kind::Value => {}
        }
    }

    fn add_alias(&mut self, alias: ComponentAlias<'a>, outer: &[Scope]) {
        match alias {
            ComponentAlias::InstanceExport { kind, instance_index: instance, .. } => {
                self.add(kind, Origin::ExportOf { instance }, InstanceOrigin::Other, None);
            }
            ComponentAlias::CoreInstanceExport { kind, instance_index: instance, .. } => match kind {
                ExternalKind::Func | ExternalKind::FuncExact => {
                    self.core_functions.push(Origin::ExportOf { instance });
                }
                ExternalKind::Table => self.core_tables += 1,
                ExternalKind::Memory => self.core_memories += 1,
                ExternalKind::Global | ExternalKind::Tag => {}
            },
            ComponentAlias::Outer { kind, count, index } => {
                let scope = outer.iter().chain([&*self]).rev().nth(count as usize);
                let spaces = scope.map(|scope| [&scope.modules, &scope.components]);
                let [module, component] = spaces.map_or([None; 2], |it| it.map(|space| *space.get(index as usize)?));
                match kind {
                    ComponentOuterAliasKind::CoreModule => self.modules.push(module),
                    ComponentOuterAliasKind::Component => self.components.push(component),
                    ComponentOuterAliasKind::Type => self.types += 1,
                    ComponentOuterAliasKind::CoreType => {}
                }
            }
        }
    }

    fn add_canonical(&mut self, function: &CanonicalFunction) {
        match *function {
            CanonicalFunction::Lift { ref options, .. } if options.contains(&CanonicalOption::Async) => {
                self.functions.push(Origin::Other);
            }
            CanonicalFunction::Lift { core_func_index: core_function, ref options, .. } => {
                let post_return = options.iter().find_map(|option| match *option {
                    CanonicalOption::PostReturn(function) => Some(function),
                    _ => None,
                });
                self.functions.push(Origin::Lifted { core_function, post_return });
            }
            CanonicalFunction::Lower { func_index: function, .. } => {
                self.core_functions.push(Origin::Lowered { function });
            }
            _ => self.core_functions.push(Origin::Other),
        }
    }
}

/// The items that an instance is made from.
pub fn members(instance: &ComponentInstance) -> Vec<(Kind, u32)> {
    match instance {
        ComponentInstance::Instantiate { args, .. } => args.iter().map(|it| (it.kind, it.index)).collect(),
        ComponentInstance::FromExports(exports) => exports.iter().map(|it| (it.kind, it.index)).collect(),
    }
}

/// How many entries a section says that it has.
fn entries(payload: &Payload) -> usize {
    let count = match payload {
        Payload::InstanceSection(section) => section.count(),
        Payload::ComponentInstanceSection(section) => section.count(),
        Payload::ComponentAliasSection(section) => section.count(),
        Payload::ComponentTypeSection(section) => section.count(),
        Payload::ComponentCanonicalSection(section) => section.count(),
        Payload::ComponentImportSection(section) => section.count(),
        Payload::ComponentExportSection(section) => section.count(),
        _ => 0,
    };
    count as usize
}
