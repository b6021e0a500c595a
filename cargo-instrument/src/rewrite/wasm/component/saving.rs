//! Makes an instrumented command component save its own profile. It needs only the component, so `run` can do the same
//! to a copy of one that was rewritten without `save = "wasi"`.

use std::fmt::Write;

use anyhow::{Context, Result};
use wasm_encoder::{ComponentInstanceSection, ComponentSection, ComponentSectionId, Encode};

use super::{append, collector, command};
use crate::formats::javascript::template;
use crate::formats::wasm::component::{Component, Content, Origin};
use crate::rewrite::wasm::endings::HOOK;
use crate::rewrite::wasm::saver;
use crate::rewrite::wasm::validate::structure;

/// The interfaces that the saver imports.
const INTERFACES: [&str; 7] = [
    "io/error",
    "io/streams",
    "cli/stderr",
    "cli/environment",
    "random/random",
    "filesystem/types",
    "filesystem/preopens",
];

pub const NO_COMMAND: &str = "this component is no command: it exports no `wasi:cli/run` of WASI 0.2";

/// The profile is named after `file_name`.
pub fn with_saver(bytes: &[u8], file_name: &str) -> Result<Vec<u8>> {
    let component = Component::read(bytes)?;
    let root = component.root();
    let interface = command::interface(root).context(NO_COMMAND)?;
    let exporting = |name: &'static str| {
        let modules = &component.modules;
        let instances = root.module_instances();
        instances.filter(move |&(_, it)| modules[it].exports(name)).map(|it| it.0)
    };
    let collector = exporting(collector::CORE_PROFILE).next().context("this component is not instrumented")?;
    let (mut imported, mut filled, mut hooked) = (String::new(), String::new(), String::new());
    for (table, instance) in exporting(HOOK).enumerate() {
        write!(imported, r#"(import "{instance}" "{HOOK}" (table 1 funcref))"#)?;
        write!(filled, "(elem (table {table}) (i32.const 0) func $save)")?;
        write!(hooked, r#"(with "{instance}" (instance {instance}))"#)?;
    }
    let (program, run, post_return) = match command::entry(&component, interface) {
        Some(Origin::Lifted { core_function, post_return }) => (String::new(), core_function.to_string(), post_return),
        _ => {
            (format!(r#"(core func $program (canon lower (func {} "run")))"#, interface.index), "$program".into(), None)
        }
    };

    // The component's own import of an interface may lack what the saver calls, and a name can be imported only once.
    // Hosts take any version of 0.2 for any other.
    let is_taken =
        |version: &String| INTERFACES.iter().any(|it| root.imports.contains(&&*format!("wasi:{it}@{version}")));
    let version = (0..).map(|patch| format!("0.2.{patch}")).find(|it| !is_taken(it)).expect("versions do not end");
    let mut texts = Vec::new();
    let shared = saver::shared_code(file_name, 0, &mut texts);
    let text = saver::fill(
        template!("wasi/preview2.wat"),
        &[
            ("VERSION", &version),
            ("COLLECTOR", &collector),
            ("IMPORTED_HOOKS", &imported),
            ("FILLED_HOOKS", &filled),
            ("HOOKED_INSTANCES", &hooked),
            ("TEXTS", &String::from_iter(texts.iter().map(|byte| format!("\\{byte:02x}")))),
            ("SAVE", &shared),
            ("PROGRAM", &program),
            ("RUN", &run),
            ("POST_RETURN", &post_return.map_or(r#"$heap "ignore""#.to_owned(), |function| function.to_string())),
            ("INTERFACE", &interface.name.0.escape_default()),
        ],
    );

    let mut output = without_export(&component, interface.name.0);
    output.extend(append::assemble(root, 0, &text)?);
    structure(&output).context("the saver cannot be added to this component")?;
    Ok(output)
}

/// The component without its export of an instance. An empty instance takes the index that the export made.
fn without_export(component: &Component, name: &str) -> Vec<u8> {
    let (bytes, root) = (component.bytes, component.root());
    let mut output = bytes[root.header.clone()].to_vec();
    for (range, content) in &root.sections {
        let Content::Exports(exports) = content else {
            output.extend(&bytes[range.clone()]);
            continue;
        };
        let ends = exports.iter().skip(1).map(|&(offset, _)| offset).chain([range.end]);
        for ((start, export), end) in exports.iter().zip(ends) {
            if export.name.0 == name {
                ComponentInstanceSection::new().export_items([]).append_to_component(&mut output);
            } else {
                let mut alone = Vec::new();
                1u32.encode(&mut alone);
                alone.extend(&bytes[*start..end]);
                append::section(ComponentSectionId::Export, &alone, &mut output);
            }
        }
    }
    output
}
