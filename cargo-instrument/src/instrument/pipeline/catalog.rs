//! Makes the catalog that a rewriter puts in its output, or the stub that stands for it.

use std::sync::{LazyLock, Mutex};

use super::input::Input;
use super::source;
use crate::formats::kind::Format;
use crate::formats::profile::catalog::Catalog;
use crate::formats::profile::withheld::Stub;
use crate::formats::profile::{PackedSource, Recorder};
use crate::formats::wasm::Outline;
use crate::formats::wasm::download::Download;
use crate::io::threads::beside;
use crate::model::blocks::Blocks;
use crate::model::function::Shape;
use crate::model::plan::Plan;
use crate::model::source::Source;
use crate::rewrite::interface::{CatalogSource, Skip};

/// Runs `rewrite`, while `pool` makes, packs and frees the source. Also returns the catalogs that profiles may lack.
pub fn provide<T>(
    input: &Input,
    plan: &Plan,
    source: Option<impl FnOnce() -> Source + Send>,
    pool: &rayon::ThreadPool,
    describe: &(dyn Fn(&[Skip], &[Shape]) -> Catalog + Sync),
    rewrite: impl FnOnce(CatalogSource) -> T,
) -> (T, Vec<Vec<u8>>) {
    let pack = |source| {
        let mut source: Source = pool.install(source);
        pool.install(|| source::hash_files(&mut source));
        source.mark_merged_methods(&source::function_tables(input, plan));
        PackedSource::of(&source)
    };
    let (packed, withheld, options) = (LazyLock::new(|| source.map(pack)), Mutex::new(Vec::new()), &plan.options);
    let download = LazyLock::new(|| {
        let module = (input.format == Format::Wasm).then(|| Outline::read(&input.bytes).ok());
        module.flatten().as_ref().map(Download::of)
    });
    let catalog = |skipped: &[Skip], shapes: &[Shape], blocks: &Blocks| {
        let catalog = Catalog { wasm: download.clone(), ..describe(skipped, shapes) };
        let catalog = catalog.compress_with(packed.as_ref().map(|source| (blocks, source)), Recorder::of(options));
        if !options.embed_names || options.collect_url.is_some() && input.format == Format::Wasm {
            withheld.lock().expect("nothing panics with the lock").push(catalog.clone());
        }
        if options.embed_names { catalog } else { Stub::new(&catalog, plan, blocks).compress() }
    };
    let rewritten = beside(|| rewrite(&catalog), || (LazyLock::force(&download), LazyLock::force(&packed))).0;
    (rewritten, withheld.into_inner().expect("nothing panics with the lock"))
}
