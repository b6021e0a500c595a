//! The wasm rewriter: decodes a module with walrus, inserts the probes, and writes the loader that goes with it.

mod bindgen;
mod budget;
mod callback;
mod calls;
mod code;
mod counters;
mod labels;
mod limits;
mod loader;
mod probes;
mod resume;
mod sections;
mod shape;
mod stack;
mod trace;
mod wrappers;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::shape::shapes;
use crate::formats::maps;
use crate::formats::wasm::{self, Outline};
use crate::io::threads::beside;
use crate::model::plan::Plan;
use crate::rewrite::interface::{CatalogSource, Contents, HashSource, Rewritten, Skip};

/// The size from which freeing a decoded module takes long enough to notice.
const SLOW_TO_FREE: usize = 1 << 20;

pub fn rewrite(input: &Outline, plan: &Plan, catalog: CatalogSource, hash: HashSource) -> Result<Rewritten> {
    ensure!(
        input.exports.iter().all(|export| export.name != counters::ACCESSOR),
        "this wasm module is already instrumented; rewrite the original instead"
    );
    limits::check_input(input)?;
    budget::check(input)?;

    // A function's size is known only once it is encoded. Few come near the engines' limit, so it is cheapest to
    // rewrite everything, and to start again without any function that came out too large.
    let (rewritten, oversized) = attempt(input, plan, catalog, hash, &[])?;
    if oversized.is_empty() {
        return Ok(rewritten);
    }
    let (rewritten, remaining) = attempt(input, plan, catalog, hash, &oversized)?;
    if let Some(Skip { function, .. }) = remaining.first() {
        bail!("function {} is too close to engines' size limit to be encoded again", function.0);
    }
    Ok(rewritten)
}

/// Rewrites all but the functions in `oversized`, and says which functions came out too large.
fn attempt(
    input: &Outline,
    plan: &Plan,
    catalog: CatalogSource,
    hash: HashSource,
    oversized: &[Skip],
) -> Result<(Rewritten, Vec<Skip>)> {
    // walrus uses one thread for much of decoding and encoding, so other work runs at the same time as each.
    let (module, (build, shapes)) = beside(|| sections::decode(input), || (identify(hash, plan), shape::shapes(input)));
    let (mut module, build, shapes) = (module?, build?, shapes?);
    let inserted = probes::insert(&mut module, input, plan, oversized)?;

    let marker = loader::marker(&build);
    module.exports.add(&marker, inserted.accessor);
    sections::renew_build_id(&mut module, &build);
    let (bytes, loader) = beside(
        || module.emit_wasm(),
        || {
            loader::generate(
                input,
                plan,
                &marker,
                &inserted.imports,
                &catalog(&inserted.skipped, &shapes, &Default::default()),
            )
        },
    );

    let output = Outline::read(&bytes)?;
    limits::check_output(input, &output)?;
    let oversized = limits::oversized(input, &output);
    if oversized.is_empty() && input.bytes.len() >= SLOW_TO_FREE {
        // Freeing millions of instructions is slow. Most runs exit before this thread wakes, and so never do it.
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            drop(module);
        });
    }
    let bodies = output.indexed_bodies().take(input.bodies.len());
    let rewritten = Rewritten {
        locations: bodies.map(|(index, body)| wasm::location(index, body)).collect(),
        warnings: [inserted.warnings, sections::losses(input, &output)].concat(),
        companions: vec![(maps::LOADER, loader)],
        skipped: inserted.skipped,
        shapes,
        blocks: Default::default(),
        contents: Contents { head: bytes, ..Contents::default() },
    };
    Ok((rewritten, oversized))
}

/// A hash of all that decides what a module's counters mean.
fn identify(hash_after_input: HashSource, plan: &Plan) -> Result<blake3::Hash> {
    let selected: Vec<_> = plan.selected().map(|(entry, label)| (entry.function.id, label.0)).collect();
    let settings = serde_json::to_vec(&(&plan.file_name, &plan.options, &plan.labels, selected))?;
    Ok(hash_after_input(&settings))
}
