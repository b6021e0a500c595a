//! Rewrites a component. Each core module is rewritten in its place, as it would be alone, and definitions at the end of
//! the component join their counters into one profile.

mod append;
mod collector;
mod command;
mod saving;

use anyhow::{Context, Result, ensure};
use wasm_encoder::ComponentSectionId;

use self::collector::{Collector, Share};
pub use self::saving::{NO_COMMAND, with_saver};
use super::loader::{self, Loader};
use super::validate::structure;
use super::{Collection, Member, Request, identify, saver};
use crate::formats::wasm::Outline;
use crate::formats::wasm::component::{Component, Content, CoreModule};
use crate::formats::{maps, profile};
use crate::model::blocks::CounterId;
use crate::model::function::{FunctionId, Shape, WasmIndex};
use crate::model::plan::Plan;
use crate::model::probe::{Probe, Save};
use crate::rewrite::interface::{CatalogSource, Contents, HashSource, LinkedFiles, Rewritten, Skip};

pub const OTHER_PROBES: &str = "a component takes only the probes `count` and `lines`, since the others add imports\n  \
                                = help: for times, use a core module, such as one built for `wasm32-wasip1`";

pub fn is_command(component: &Component) -> bool {
    command::interface(component.root()).is_some()
}

pub fn is_instrumented(component: &Component) -> bool {
    component.root().exports().any(|export| export.name.0 == collector::PROFILE)
}

pub fn shapes(component: &Component) -> Result<Vec<Shape>> {
    let mut shapes = Vec::new();
    for (_, module) in component.own_modules() {
        let first = shapes.len();
        shapes.extend(super::shape::shapes(&module.outline)?);
        move_callees(&mut shapes[first..], module);
    }
    Ok(shapes)
}

fn move_callees(shapes: &mut [Shape], module: &CoreModule) {
    let callees = shapes.iter_mut().flat_map(|shape| &mut shape.callees);
    callees.for_each(|callee| callee.0 = callee.0.saturating_add(module.first_id));
}

pub fn rewrite(component: &Component, plan: &Plan, catalog: CatalogSource, hash: HashSource) -> Result<Rewritten> {
    ensure!(!is_instrumented(component), "this wasm component is already instrumented; rewrite the original instead");
    ensure!(matches!(plan.options.probe, Probe::Count | Probe::Lines), OTHER_PROBES);
    let saves = plan.options.save == Save::Wasi;
    ensure!(
        !saves || is_command(component),
        "`save = \"wasi\"` is for commands, and {NO_COMMAND}\n  \
         = help: give `--save loader`, and have the host call `{}`",
        collector::PROFILE
    );
    structure(component.bytes).context("this wasm component is invalid")?;

    let marker = loader::marker(&identify(plan, hash)?);
    let Parts { mut whole, modules, shares } = rewrite_modules(component, plan, &marker, hash)?;
    let (catalog, counters) = (catalog(&whole.skipped, &whole.shapes, &whole.blocks), whole.blocks.counters);
    let head = profile::without_counters(&catalog, counters as usize);
    let added = Collector { shares: &shares, marker: &marker, head: &head, counters }.sections(component)?;
    let mut bytes = write(component, component.scopes.len() - 1, &modules, &added);
    structure(&bytes).context("the counts of this component cannot be exported")?;

    let loader = if saves {
        bytes = with_saver(&bytes, &plan.file_name)?;
        let mut inner = component.root().component_instances();
        if inner.any(|(_, inner)| component.scopes[inner].imports.iter().any(|it| it.starts_with("wasi:cli/exit@"))) {
            let warning = "this component is composed of others: if one of those exits or aborts, no profile is saved";
            whole.warnings.push(warning.to_owned());
        }
        saver::idle_loader()
    } else {
        // The modules call each other, so their counts change without a call that the loader sees.
        let mut input = Outline::default();
        input.imports_table = true;
        Loader { input: &input, plan, marker: &marker, imports: &[], blocks: &whole.blocks }.generate(&catalog)
    };
    whole.companions.push((maps::LOADER, loader));
    whole.contents = Contents { head: bytes, ..Contents::default() };
    Ok(whole)
}

struct Parts {
    /// All but the contents.
    whole: Rewritten,
    /// For each of the component's modules, unless it is glue or has no counter.
    modules: Vec<Option<Contents>>,
    shares: Vec<Option<Share>>,
}

fn rewrite_modules(component: &Component, plan: &Plan, marker: &str, hash: HashSource) -> Result<Parts> {
    const ESCAPES: &str = "its module is exported or passed to a component, whose instances of it cannot be read";
    let ids = Vec::from_iter(plan.selected().map(|(entry, _)| entry.function.id.0));
    let mut whole = Rewritten::default();
    whole.blocks.counters = ids.len() as u32;
    let (mut modules, mut shares) = component.modules.iter().map(|_| (None, None)).collect::<(Vec<_>, Vec<_>)>();
    let (mut entries, mut first_call) = (&plan.entries[..], 0);
    for (position, module) in component.own_modules() {
        let mut own = entries.split_off(..module.outline.bodies.len()).unwrap_or_default().to_vec();
        own.iter_mut().for_each(|entry| entry.function.id.0 -= module.first_id);
        let (file_name, options, labels) = (plan.file_name.clone(), plan.options.clone(), plan.labels.clone());
        let plan = &Plan { file_name, options, labels, entries: own };
        let unreadable = plan.selected().filter(|_| module.escapes);
        let skipped =
            &Vec::from_iter(unreadable.map(|(it, _)| Skip { function: it.function.id, reason: ESCAPES.into() }));

        let (first_block, exits) = (whole.blocks.counters, exits(component, position));
        let member = Member { marker, ids: &ids, first_call, first_block, exits: exits.as_deref() };
        let (catalog, linked): (CatalogSource, _) = (&|_, _, _| Vec::new(), &LinkedFiles::default());
        let collection = Collection::Component(member);
        let request = Request { input: &module.outline, plan, catalog, hash, linked, collection, skipped };
        let mut part = super::rewrite_module(request).with_context(|| format!("in its core module {position}"))?;
        modules[position] = Some(std::mem::take(&mut part.contents));

        let calls = plan.selected().count() as u32;
        let blocks = first_block..first_block + part.blocks.counters.saturating_sub(calls);
        let share = Share { calls: first_call..first_call + calls, blocks };
        first_call += calls;
        shares[position] = (part.skipped.len() < calls as usize).then(|| share.clone());
        absorb(&mut whole, part, module, &share);
    }
    Ok(Parts { whole, modules, shares })
}

/// The imports by which every instance of a module exits. `None` if the saver cannot reach the module.
fn exits(component: &Component, module: usize) -> Option<Vec<WasmIndex>> {
    command::interface(component.root())?;
    let instances = component.root().module_instances().filter(|&(_, it)| it == module);
    let exits = instances.map(|(instance, _)| command::exits(component, instance, module));
    exits.reduce(|one, other| one.into_iter().filter(|exit| other.contains(exit)).collect())
}

/// Adds a module's results, with its functions and counters numbered as the component's are.
fn absorb(whole: &mut Rewritten, mut part: Rewritten, module: &CoreModule, share: &Share) {
    let id = |own: FunctionId| FunctionId(module.first_id + own.0);
    let renumber = |counter: &mut Option<CounterId>| {
        *counter = counter.map(|own| match own.raw().checked_sub(share.calls.len() as u32) {
            Some(block) => CounterId::from_raw(share.blocks.start + block),
            None => CounterId::from_raw(share.calls.start + own.raw()),
        });
    };
    for block in &mut part.blocks.list {
        block.function = id(block.function);
        renumber(&mut block.counter);
        block.branch.iter_mut().flat_map(|it| [&mut it.taken, &mut it.not_taken]).for_each(renumber);
    }
    whole.blocks.list.append(&mut part.blocks.list);
    whole.blocks.counters = share.blocks.end;
    whole.skipped.extend(part.skipped.into_iter().map(|skip| Skip { function: id(skip.function), ..skip }));
    move_callees(&mut part.shapes, module);
    whole.shapes.append(&mut part.shapes);
    whole.locations.append(&mut part.locations);
    part.warnings.retain(|warning| !whole.warnings.contains(warning));
    whole.warnings.append(&mut part.warnings);
}

/// One of the scopes, with the modules that were rewritten and with what is added to the end of each scope.
fn write(component: &Component, position: usize, modules: &[Option<Contents>], added: &[Vec<u8>]) -> Vec<u8> {
    let scope = &component.scopes[position];
    let mut bytes = component.bytes[scope.header.clone()].to_vec();
    for (range, content) in &scope.sections {
        match *content {
            Content::Module(module) if modules[module].is_some() => {
                let pieces = modules[module].iter().flat_map(|it| it.pieces(component.modules[module].outline.bytes));
                append::section(ComponentSectionId::CoreModule, &Vec::from_iter(pieces).concat(), &mut bytes);
            }
            Content::Component(inner) => {
                append::section(ComponentSectionId::Component, &write(component, inner, modules, added), &mut bytes);
            }
            _ => bytes.extend(&component.bytes[range.clone()]),
        }
    }
    bytes.extend(&added[position]);
    bytes
}
