//! The wasm rewriter. Every probe counts, and counters are spliced into the module's bytes. A probe that calls
//! something needs imports, which renumber the functions, so walrus then decodes the spliced module and adds the calls.

mod access;
mod accessor;
mod bindgen;
mod blocks;
mod budget;
mod callbacks;
mod calls;
pub mod component;
mod counters;
mod endings;
mod ir;
mod limits;
mod loader;
mod resume;
mod saver;
mod shape;
mod shrink;
mod signatures;
mod sites;
mod splice;
mod strip;
mod validate;
mod wrappers;

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::ValType;

use self::callbacks::Callbacks;
use self::counters::Counters;
use self::endings::Endings;
use self::limits::Totals;
use self::loader::Loader;
use self::saver::{Saver, Source};
pub use self::shape::shapes;
pub use self::shrink::{Shrinkable, Shrunk};
use self::signatures::Signatures;
use self::sites::Sites;
use self::splice::{Additions, Code, Splice, Spliced};
use crate::formats::wasm::Outline;
use crate::formats::{maps, profile};
use crate::io::threads::beside;
use crate::model::blocks::Blocks;
use crate::model::function::{Location, WasmIndex};
use crate::model::plan::Plan;
use crate::model::probe::{Probe, Save};
use crate::rewrite::interface::{CatalogSource, Contents, HashSource, LinkedFiles, Rewritten, Skip};

pub fn rewrite(
    input: &Outline,
    plan: &Plan,
    catalog: CatalogSource,
    hash: HashSource,
    linked: &LinkedFiles,
) -> Result<Rewritten> {
    let collection = if plan.options.save == Save::Wasi { Collection::Wasi } else { Collection::Loader };
    rewrite_module(Request { input, plan, catalog, hash, linked, collection, skipped: &[] })
}

pub fn is_instrumented(module: &Outline) -> bool {
    module.exports.iter().any(|export| export.name == accessor::CALLS)
}

/// Whether the module has the code with which a command writes its own profile.
pub fn saves(module: &Outline) -> bool {
    module.exports.iter().any(|export| export.name == saver::SAVE)
}

/// What reads a module's counters.
#[derive(Clone, Copy, PartialEq)]
enum Collection<'a> {
    Loader,
    Wasi,
    Component(Member<'a>),
}

/// A module's place in the component around it.
#[derive(Clone, Copy, PartialEq)]
struct Member<'a> {
    /// Those of the whole component, under which every module answers the loader.
    marker: &'a str,
    ids: &'a [u32],
    /// The component's numbers for the module's first counter of calls, and of blocks.
    first_call: u32,
    first_block: u32,
    /// If the component is a command, the imports by which the module exits.
    exits: Option<&'a [WasmIndex]>,
}

struct Request<'a> {
    input: &'a Outline<'a>,
    plan: &'a Plan,
    catalog: CatalogSource<'a>,
    hash: HashSource<'a>,
    linked: &'a LinkedFiles<'a>,
    collection: Collection<'a>,
    /// The functions that are known beforehand to need skipping.
    skipped: &'a [Skip],
}

fn rewrite_module(request: Request) -> Result<Rewritten> {
    let Request { input, plan, catalog, hash, linked, collection, skipped } = request;
    ensure!(!is_instrumented(input), "this wasm module is already instrumented; rewrite the original instead");
    limits::check_input(input)?;
    let signatures = Signatures::read(input).context(validate::INVALID)?;
    let only_counts = matches!(plan.options.probe, Probe::Count | Probe::Lines);
    if collection == Collection::Wasi {
        saver::check(input, plan.options.probe)?;
    }
    budget::check(input, &signatures, !only_counts)?;
    let callbacks = Callbacks::find(input, &signatures, plan)?;
    let rewriter =
        Rewriter { input, signatures, plan, callbacks, catalog, hash, linked, collection, skipped, only_counts };

    let rewritten = if only_counts {
        let (rewritten, validity) = beside(|| rewriter.rewrite(), || validate::validate(input.bytes));
        validity.and(rewritten)
    } else {
        // walrus validates the spliced module, so its errors do not have the input's offsets.
        rewriter.rewrite().or_else(|error| validate::validate(input.bytes).and(Err(error)))
    }?;
    if plan.options.embed_names { Ok(rewritten) } else { strip::remove_names(input, rewritten) }
}

struct Rewriter<'a> {
    input: &'a Outline<'a>,
    signatures: Signatures,
    plan: &'a Plan,
    callbacks: Callbacks<'a>,
    catalog: CatalogSource<'a>,
    hash: HashSource<'a>,
    linked: &'a LinkedFiles<'a>,
    collection: Collection<'a>,
    skipped: &'a [Skip],
    /// Whether splicing is all that the probe needs.
    only_counts: bool,
}

/// The functions that came out too large for engines, if there is no result.
type Attempt = std::result::Result<Rewritten, Vec<Skip>>;

/// The module with its counters.
struct Counted {
    spliced: Spliced,
    counters: Counters,
    blocks: Blocks,
    /// The new index of each of the input's bodies, and where it is in the code section.
    indices: Vec<WasmIndex>,
    bodies: Vec<std::ops::Range<usize>>,
    marker: String,
    warnings: Vec<String>,
}

impl Rewriter<'_> {
    /// A function's size is known only once it is encoded. Few come near the engines' limit, so it is cheapest to
    /// rewrite everything, and to start again without any function that came out too large.
    fn rewrite(&self) -> Result<Rewritten> {
        let attempt = |oversized: &[Skip]| {
            let sites = Sites::choose(self.input, &self.signatures, self.plan, &self.callbacks, oversized);
            let counted = self.add_counters(&sites)?;
            if self.only_counts { Ok(self.finish(sites, counted)?) } else { self.add_calls(sites, counted) }
        };
        let oversized = match attempt(self.skipped)? {
            Ok(rewritten) => return Ok(rewritten),
            Err(oversized) => oversized,
        };
        match attempt(&oversized)? {
            Ok(rewritten) => Ok(rewritten),
            Err(rest) => {
                bail!("function {} is too close to engines' size limit to be encoded again", rest[0].function.0)
            }
        }
    }

    fn add_counters(&self, sites: &Sites) -> Result<Counted> {
        let Self { input, plan, .. } = *self;
        let mut additions = Additions::new(input, self.signatures.types.len());
        let saver =
            (self.collection == Collection::Wasi).then(|| Saver::import(input, &self.signatures, &mut additions));
        let saver = saver.transpose()?;
        let mut counters = Counters::new(sites, &mut additions);
        counters.busy = self.callbacks.defined().next().map(|_| additions.add_global(ValType::I32));
        if !self.only_counts && sites.list.iter().any(|site| counters.is_conditional(site)) {
            counters.counted = Some(additions.add_global(ValType::I32));
        }
        let blocks =
            (plan.options.probe == Probe::Lines).then(|| counters.add_blocks(input, plan, sites, &mut additions));
        let blocks = blocks.transpose()?;
        // Only the loader knows the functions' ids. The others read every counter by its number.
        let total = blocks.as_ref().map_or(plan.selected().count() as u32, |blocks| blocks.counters);
        let by_number = blocks.is_some() || self.collection != Collection::Loader;
        let accessor = counters.export(sites, by_number.then_some(total), &mut additions);
        let blocks = blocks.unwrap_or_default();
        let endings = match (saver, self.collection) {
            (Some(saver), _) => {
                let catalog = (self.catalog)(&sites.skipped, &shape::shapes(input)?, &blocks);
                let source = Source { file_name: &plan.file_name, catalog: &catalog, counters: total, accessor };
                Some(saver.link(input, &self.signatures, &mut additions, source)?)
            }
            (_, Collection::Component(Member { exits: Some(exits), .. })) => {
                Some(Endings::through_hook(&self.signatures, &mut additions, exits))
            }
            _ => None,
        };
        let build = identify(plan, self.hash)?;
        let marker = loader::marker(&build);
        let own_ids = Vec::from_iter(plan.selected().map(|(entry, _)| entry.function.id.0));
        let for_loader = match self.collection {
            Collection::Loader => Some((&marker[..], accessor, &own_ids[..])),
            Collection::Wasi => None,
            Collection::Component(Member { marker, ids, first_call, first_block, .. }) => {
                let calls = own_ids.len() as u32;
                let runs = [(first_call, 0..calls), (first_block, calls..total)];
                Some((marker, accessor::renumbered(&mut additions, accessor, runs), ids))
            }
        };
        if let Some((marker, accessor, ids)) = for_loader {
            if !plan.options.embed_names {
                let selected = accessor::of_selection(&mut additions, ids);
                additions.export(accessor::SELECTED, selected);
            }
            additions.export(marker, accessor);
        }
        let code = Code::edit(input, &additions.code, |index, editor| {
            if let Some(endings) = &endings {
                let left_alone = sites.left_alone.contains_key(&index);
                editor.patch(endings.patches(input, index, &additions.renumbering, left_alone));
            }
            if let Ok(n) = sites.list.binary_search_by_key(&index, sites::Site::index) {
                counters.insert(n, &sites.list[n], editor);
            }
        })?;

        let mut warnings = Vec::from_iter(counters.engine_warning());
        let linked = self.only_counts.then_some((plan.file_name.as_str(), self.linked));
        let bodies = code.bodies.clone();
        let indices = input.indexed_bodies().map(|(index, _)| additions.renumbering.moved(index)).collect();
        let spliced =
            Splice { module: input, additions: &additions, build: &build, linked }.assemble(code, &mut warnings)?;
        let size = spliced.contents.pieces(input.bytes).iter().map(|piece| piece.len()).sum();
        limits::check_output(&Totals::of(input), &Totals::of(input).with(&additions, size))?;
        Ok(Counted { spliced, counters, blocks, indices, bodies, marker, warnings })
    }

    /// Completes the rewrite for a probe that only counts.
    fn finish(&self, sites: Sites, counted: Counted) -> Result<Attempt> {
        let Counted {
            spliced: Spliced { contents, code_start, mut companions },
            blocks,
            indices,
            bodies,
            marker,
            warnings,
            ..
        } = counted;
        let oversized = limits::grown_too_large(self.input, &bodies);
        if !oversized.is_empty() {
            return Ok(Err(oversized));
        }
        let shapes = shape::shapes(self.input)?;
        if self.collection == Collection::Wasi {
            companions.push((maps::LOADER, saver::idle_loader()));
        } else if self.collection == Collection::Loader {
            let catalog = (self.catalog)(&sites.skipped, &shapes, &blocks);
            let loader = Loader { input: self.input, plan: self.plan, marker: &marker, imports: &[], blocks: &blocks };
            companions.push((maps::LOADER, loader.generate(&catalog)));
            if self.plan.options.probe == Probe::Lines {
                companions.push((maps::PROFILE_HEAD, profile::without_counters(&catalog, blocks.counters as usize)));
            }
        }
        let locations = (indices.into_iter().zip(bodies))
            .map(|(index, body)| Location::Wasm { index, body: (code_start + body.start) as u64 })
            .collect();
        Ok(Ok(Rewritten { contents, skipped: sites.skipped, locations, shapes, blocks, warnings, companions }))
    }

    /// Completes the rewrite for a probe that calls a logger, hooks or the tracer.
    fn add_calls(&self, sites: Sites, counted: Counted) -> Result<Attempt> {
        let Self { input, plan, .. } = *self;
        let Counted { spliced, counters, blocks, marker, mut warnings, .. } = counted;
        let bytes = spliced.contents.pieces(input.bytes).concat();
        drop(spliced);
        let calls = ir::Calls { input, plan, sites: &sites, counters: &counters, callbacks: &self.callbacks };
        let describe = || shape::shapes(input).map(|shapes| ((self.catalog)(&sites.skipped, &shapes, &blocks), shapes));
        let (edited, described) = beside(move || calls.add_to(&bytes), describe);
        let ((bytes, added), (catalog, shapes)) = (edited?, described?);
        let loader =
            Loader { input, plan, marker: &marker, imports: &added.imports, blocks: &blocks }.generate(&catalog);
        warnings.extend(added.warnings);

        let output = Outline::read(&bytes)?;
        limits::check_output(&Totals::of(input), &Totals::of(&output))?;
        let oversized = limits::oversized(input, &output);
        if !oversized.is_empty() {
            return Ok(Err(oversized));
        }
        ir::note_losses(input, &output, &mut warnings);
        let bodies = output.indexed_bodies().take(input.bodies.len());
        Ok(Ok(Rewritten {
            locations: bodies.map(|(index, body)| crate::formats::wasm::location(index, body)).collect(),
            companions: vec![(maps::LOADER, loader)],
            skipped: sites.skipped,
            contents: Contents { head: bytes, ..Contents::default() },
            shapes,
            blocks,
            warnings,
        }))
    }
}

/// A hash of all that decides what a module's counters mean.
fn identify(plan: &Plan, hash: HashSource) -> Result<blake3::Hash> {
    let selected: Vec<_> = plan.selected().map(|(entry, label)| (entry.function.id, label.0)).collect();
    let settings = serde_json::to_vec(&(&plan.file_name, &plan.options, &plan.labels, selected))?;
    Ok(hash(&settings))
}
