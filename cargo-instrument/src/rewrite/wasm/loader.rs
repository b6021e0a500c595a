//! Writes the loader `OUT.mjs`, the JavaScript that collects a rewritten module's profile.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use crate::formats::javascript::{self, Bundle, template};
use crate::formats::maps::LOADER_OPENING;
use crate::formats::profile::{self, withheld::Stub};
use crate::formats::wasm::Outline;
use crate::model::blocks::Blocks;
use crate::model::plan::Plan;
use crate::model::probe::{Probe, TraceKeep};

/// A function import that the rewriter added.
#[derive(Debug, Serialize)]
pub struct ProbeImport {
    pub module: String,
    pub name: String,
}

/// What the loader knows of its module: the `Build` of templates/loader/build.d.mts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ModuleDescription<'a> {
    marker: &'a str,
    file: &'a str,
    imports: &'a [ProbeImport],
    relocatable: bool,
    imports_table: bool,
    before_bindgen: bool,
    timing: Option<Timing>,
    embeds_names: bool,
    ids: Vec<u32>,
    functions: usize,
    counters: Option<u32>,
    version: u64,
    catalog: String,
    collect_url: Option<&'a str>,
    stub: Option<String>,
    key: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timing {
    adds_up: bool,
    limit: u64,
    keeps_last: bool,
    min_ns: u64,
}

/// The export by which a loader recognises its module. Tools that strip or renumber a module keep its exports.
pub fn marker(build: &blake3::Hash) -> String {
    format!("__instrument_build_{}", &build.to_hex()[..16])
}

pub struct Loader<'a> {
    pub input: &'a Outline<'a>,
    pub plan: &'a Plan,
    pub marker: &'a str,
    pub imports: &'a [ProbeImport],
    pub blocks: &'a Blocks,
}

impl Loader<'_> {
    /// Joins the loader's modules into one, which opens with the description of the build.
    pub fn generate(&self, catalog: &[u8]) -> Vec<u8> {
        let Self { input, plan, marker, imports, blocks } = *self;
        let (options, ids) = (&plan.options, plan.selected().map(|(entry, _)| entry.function.id.0));
        let stub = (options.embed_names && options.collect_url.is_some()).then(|| Stub::new(catalog, plan, blocks));
        let build = ModuleDescription {
            marker,
            file: &plan.file_name,
            imports,
            relocatable: input.is_relocatable(),
            imports_table: input.imports_table,
            before_bindgen: super::bindgen::is_pending(input),
            timing: matches!(plan.options.probe, Probe::Trace | Probe::Time).then_some(Timing {
                adds_up: plan.options.probe == Probe::Time,
                limit: plan.options.trace_limit,
                keeps_last: plan.options.trace_keep == TraceKeep::Last,
                min_ns: plan.options.trace_min_ns,
            }),
            embeds_names: options.embed_names,
            ids: ids.filter(|_| options.embed_names).collect(),
            functions: plan.selected().count(),
            counters: (blocks.counters > 0).then_some(blocks.counters),
            version: profile::version_of(catalog),
            catalog: STANDARD.encode(catalog),
            collect_url: options.collect_url.as_deref(),
            stub: stub.as_ref().map(|stub| STANDARD.encode(stub.compress())),
            key: format!("0x{}", stub.as_ref().map_or("0", |stub| &stub.catalog)),
        };
        let build = serde_json::to_string(&build).expect("a build is plain data");
        let modules = self.modules();
        let code = Bundle { modules: &modules, internal: modules.len() - 1, separator: "\n" }.source();
        let code = javascript::compact(&code);
        let purpose = "Load it before the application: it collects one module's profile.";
        let exports = probe_exports(imports);
        format!("{LOADER_OPENING} {purpose}\n\nconst build = {build};\n\n{code}\n{exports}").into_bytes()
    }

    /// The modules that this build needs, each after those that it imports. The last one's exports are the loader's.
    /// What the others import from a module that is left out, they must use only where `build` says that it is there.
    fn modules(&self) -> Vec<&'static str> {
        let [traces, adds_up] = [Probe::Trace, Probe::Time].map(|probe| self.plan.options.probe == probe);
        let (is_timed, has_imports) = (traces || adds_up, !self.imports.is_empty());
        let posts = self.plan.options.collect_url.is_some();
        let modules = [
            (true, template!("loader/host.mjs")),
            (true, template!("loader/record.mjs")),
            (true, template!("loader/intercept.mjs")),
            (true, template!("loader/file.mjs")),
            (true, template!("loader/endings.mjs")),
            (true, template!("loader/workers.mjs")),
            (!traces, template!("loader/watch.mjs")),
            (!traces, template!("loader/counting.mjs")),
            (is_timed, template!("loader/chunks.mjs")),
            (is_timed, template!("loader/clock.mjs")),
            (is_timed, template!("loader/frames.mjs")),
            (traces, template!("loader/events.mjs")),
            (traces, template!("loader/tracer.mjs")),
            (adds_up, template!("loader/tree.mjs")),
            (adds_up, template!("loader/pace.mjs")),
            (adds_up, template!("loader/evidence.mjs")),
            (adds_up, template!("loader/stopwatch.mjs")),
            (adds_up, template!("loader/timer.mjs")),
            (is_timed, template!("loader/timing.mjs")),
            (has_imports, template!("loader/imports.mjs")),
            (has_imports, template!("loader/resolve.mjs")),
            (!self.plan.options.embed_names, template!("loader/ids.mjs")),
            (posts, template!("loader/courier.mjs")),
            (posts, template!("loader/post.mjs")),
            (true, template!("loader/session.mjs")),
            (true, template!("loader/main.mjs")),
        ];
        modules.into_iter().filter_map(|(is_needed, module)| is_needed.then_some(module)).collect()
    }
}

/// Exports each of the probes' imports, so that an import map or a bundler's alias can name the loader as their module.
fn probe_exports(imports: &[ProbeImport]) -> String {
    const INTERFACE: [&str; 8] = ["snapshot", "add", "release", "profile", "checkpoint", "reset", "gather", "download"];
    let is_identifier = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let names = imports.iter().map(|import| import.name.as_str());
    let export = |(number, name)| {
        format!(
            "const probe{number} = loader[Symbol.for(\"probe\")](\"{name}\");\nexport {{ probe{number} as {name} }};\n"
        )
    };
    names.filter(|name| is_identifier(name) && !INTERFACE.contains(name)).enumerate().map(export).collect()
}
