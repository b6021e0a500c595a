//! The JavaScript that goes with a rewritten module: the loader `OUT.mjs`, and the script that runs a module in Node.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use serde::Serialize;
use walrus::{FunctionId, Module, ValType};

use super::outline::Outline;
use crate::formats::maps::LOADER_OPENING;
use crate::model::plan::Plan;
use crate::model::probe::Probe;

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("TEMPLATES_DIR"), "/", $path))
    };
}

/// The loader's modules, each after those that it imports. The last one's exports are the loader's.
const PARTS: [&str; 7] = [
    template!("loader/record.mjs"),
    template!("loader/tracer.mjs"),
    template!("loader/intercept.mjs"),
    template!("loader/file.mjs"),
    template!("loader/node.mjs"),
    template!("loader/session.mjs"),
    template!("loader/main.mjs"),
];

/// A function import that the rewriter added.
#[derive(Debug, Serialize)]
pub struct ProbeImport {
    pub module: String,
    pub name: String,
}

impl ProbeImport {
    pub fn add(&self, module: &mut Module, parameters: &[ValType], results: &[ValType]) -> FunctionId {
        let ty = module.types.add(parameters, results);
        module.add_import_func(&self.module, &self.name, ty).0
    }
}

/// What the loader knows of its module: the `Build` of templates/loader/build.d.mts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Build<'a> {
    marker: &'a str,
    file: &'a str,
    imports: &'a [ProbeImport],
    relocatable: bool,
    before_bindgen: bool,
    trace_limit: Option<u64>,
    ids: Vec<u32>,
    catalog: String,
}

/// The export by which a loader recognises its module. Tools that strip or renumber a module keep its exports.
pub fn marker(build: &blake3::Hash) -> String {
    format!("__instrument_build_{}", &build.to_hex()[..16])
}

/// Joins the loader's modules into one, which opens with the description of the build.
pub fn generate(input: &Outline, plan: &Plan, marker: &str, imports: &[ProbeImport], catalog: &[u8]) -> Vec<u8> {
    let build = Build {
        marker,
        file: &plan.file_name,
        imports,
        relocatable: input.is_relocatable(),
        before_bindgen: super::bindgen::is_pending(input),
        trace_limit: (plan.options.probe == Probe::Trace).then_some(plan.options.trace_limit),
        ids: plan.selected().map(|(entry, _)| entry.function.id.0).collect(),
        catalog: base64::engine::general_purpose::STANDARD.encode(catalog),
    };
    let build = serde_json::to_string(&build).expect("a build is plain data");
    let mut source = format!(
        "{LOADER_OPENING} Load it before the application: it collects one module's profile.\n\nconst build = {build};\n"
    );
    for (number, part) in (1..).zip(PARTS) {
        source.push('\n');
        for line in part.lines().filter(|line| !line.starts_with("import ")) {
            source.push_str(line.strip_prefix("export ").filter(|_| number < PARTS.len()).unwrap_or(line));
            source.push('\n');
        }
    }
    source.into_bytes()
}

/// The command that runs a rewritten WASI command, or a module's `main`, under Node with the loader beside it.
/// Further arguments go to the program, and the command exits as the program does.
pub fn node_command(module: &Path) -> Command {
    let mut command = Command::new("node");
    // Node calls its WASI support experimental, on the program's stderr.
    command.args(["--no-warnings", "--input-type=module", "--eval", template!("run-wasm.mjs"), "--"]).arg(module);
    command
}
