//! The wasm rewriter. Reading a module takes wasmparser alone; walrus decodes it only to be rewritten.

mod bindgen;
mod budget;
mod callback;
mod calls;
mod code;
mod command;
mod counters;
mod labels;
mod limits;
mod loader;
mod outline;
mod probes;
mod resume;
mod sections;
mod shape;
mod stack;
mod trace;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::loader::node_command;
use self::outline::Outline;
use crate::formats::maps;
use crate::io::threads::beside;
use crate::model::function::{Function, Shape};
use crate::model::plan::Plan;
use crate::rewrite::interface::{CatalogSource, Contents, Rewritten, Skip};

/// The size from which freeing a decoded module takes long enough to notice.
const SLOW_TO_FREE: usize = 1 << 20;

pub fn functions(bytes: &[u8]) -> Result<Vec<Function>> {
    Ok(Outline::read(bytes)?.functions())
}

pub fn shapes(bytes: &[u8]) -> Result<Vec<Shape>> {
    shape::shapes(&Outline::read(bytes)?)
}

/// The name section's function names by index, those of imports included.
pub fn names(bytes: &[u8]) -> Result<HashMap<u32, &str>> {
    Ok(Outline::read(bytes)?.names)
}

pub fn rewrite(bytes: &[u8], plan: &Plan, catalog: CatalogSource) -> Result<Rewritten> {
    let input = Outline::read(bytes)?;
    ensure!(
        input.exports.iter().all(|export| export.name != counters::ACCESSOR),
        "this wasm module is already instrumented; rewrite the original instead"
    );
    limits::check_input(&input)?;
    budget::check(&input)?;

    // A function's size is known only once it is encoded. So few come near the limit that a second try is cheapest.
    let (rewritten, oversized) = attempt(bytes, &input, plan, catalog, &[])?;
    if oversized.is_empty() {
        return Ok(rewritten);
    }
    let (rewritten, remaining) = attempt(bytes, &input, plan, catalog, &oversized)?;
    if let Some(Skip { function, .. }) = remaining.first() {
        bail!("function {} is too close to engines' size limit to be encoded again", function.0);
    }
    Ok(rewritten)
}

/// Rewrites all but the functions in `oversized`, and says which functions came out too large.
fn attempt(
    bytes: &[u8],
    input: &Outline,
    plan: &Plan,
    catalog: CatalogSource,
    oversized: &[Skip],
) -> Result<(Rewritten, Vec<Skip>)> {
    // walrus starts and ends on one thread, so other work goes beside those two steps.
    let (module, (build, shapes)) =
        beside(|| sections::decode(bytes, input), || (identify(bytes, plan), shape::shapes(input)));
    let (mut module, build, shapes) = (module?, build?, shapes?);
    let inserted = probes::insert(&mut module, input, plan, oversized)?;

    let marker = loader::marker(&build);
    module.exports.add(&marker, inserted.accessor);
    sections::renew_build_id(&mut module, &build);
    let (bytes, loader) = beside(
        || module.emit_wasm(),
        || loader::generate(input, plan, &marker, &inserted.imports, &catalog(&inserted.skipped, &shapes)),
    );

    let output = Outline::read(&bytes)?;
    limits::check_output(input, &output)?;
    let oversized = limits::oversized(input, &output);
    if oversized.is_empty() && input.size >= SLOW_TO_FREE {
        // Most runs end within this time, and so never pay for freeing millions of instructions one by one.
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            drop(module);
        });
    }
    let bodies = (output.first_body()..).zip(&output.bodies).take(input.bodies.len());
    let rewritten = Rewritten {
        locations: bodies.map(|(index, body)| outline::location(index, body)).collect(),
        warnings: [inserted.warnings, sections::losses(input, &output)].concat(),
        companions: vec![(maps::LOADER, loader)],
        skipped: inserted.skipped,
        shapes,
        contents: Contents { head: bytes, ..Contents::default() },
    };
    Ok((rewritten, oversized))
}

/// A hash of all that decides what a module's counters mean.
fn identify(input: &[u8], plan: &Plan) -> Result<blake3::Hash> {
    let selected: Vec<_> = plan.selected().map(|(entry, label)| (entry.function.id, label.0)).collect();
    let settings = serde_json::to_vec(&(&plan.file_name, &plan.options, &plan.labels, selected))?;
    Ok(blake3::Hasher::new().update(input).update(&settings).finalize())
}
