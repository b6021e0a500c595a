//! `save = "wasi"`: the code with which a command writes its own profile. It is in `templates/wasi`.

use anyhow::{Result, ensure};
use wasm_encoder::ValType;
use wasmparser::{ExternalKind, FuncType};

use super::endings::Endings;
use super::signatures::Signatures;
use super::splice::{Additions, renumber};
use crate::formats::javascript::template;
use crate::formats::maps::LOADER_OPENING;
use crate::formats::profile;
use crate::formats::wasm::{Outline, TypeIndex};
use crate::model::function::WasmIndex;
use crate::model::probe::Probe;

/// `() -> ()`, which saves the profile unless it is saved already. Its presence also marks a module that saves.
pub const SAVE: &str = "__instrument_save";

const WASI: &str = "wasi_snapshot_preview1";
const ENTRY: &str = "_start";
/// The words that one call of `$borrow` keeps.
const BORROWED_WORDS: u32 = 32;
/// With the number and the extension, a profile's name then fits in the 255 bytes that file systems allow.
const MAX_NAME: usize = 230;

/// Stands in for the loader, so that a host which loads one runs unchanged and counts nothing twice.
pub fn idle_loader() -> Vec<u8> {
    format!("{LOADER_OPENING} The module saves its own profile.\n\nexport function checkpoint() {{}}\n").into_bytes()
}

/// Replaces each `{{NAME}}` of a template.
pub fn fill(template: &str, values: &[(&str, &dyn std::fmt::Display)]) -> String {
    let replace =
        |text: String, (name, value): &(&str, _)| text.replace(&format!("{{{{{name}}}}}"), &format!("{value}"));
    values.iter().fold(template.to_owned(), replace)
}

/// The functions of `save.wat`. Their texts are added to `data`, which is the content of the data segment `segment`.
pub fn shared_code(file_name: &str, segment: u32, data: &mut Vec<u8>) -> String {
    let name = &file_name[..file_name.floor_char_boundary(MAX_NAME)];
    let warning = |what: &str| format!("warning: cargo-instrument: the profile of {name} {what}\n");
    let texts = [
        ("FILE_NAME", format!("{name}.")),
        ("EXTENSION", ".iprof".to_owned()),
        ("VARIABLE", "INSTRUMENT_PROFILE_DIR".to_owned()),
        ("NO_FOLDER", warning("is not saved: no preopened folder can be written to; give one, as with `--dir .`")),
        ("ASTRAY", warning("is in another preopened folder, since INSTRUMENT_PROFILE_DIR cannot be written to")),
        ("UNWRITTEN", warning("is cut short, since writing it failed")),
    ];
    texts.iter().fold(fill(template!("wasi/save.wat"), &[("SEGMENT", &segment)]), |code, (name, text)| {
        let place = format!("(i32.const {}) (i32.const {})", data.len(), text.len());
        data.extend(text.bytes());
        fill(&code, &[(name, &place)])
    })
}

/// Refuses a module that cannot save its profile.
pub fn check(module: &Outline, probe: Probe) -> Result<()> {
    const OTHERWISE: &str =
        "\n  = help: give `--save loader`, and collect the profile with the loader or `__instrument_calls`";
    let refusal = |why: &str| format!("`save = \"wasi\"` {why}{OTHERWISE}");
    ensure!(
        matches!(probe, Probe::Count | Probe::Lines),
        "`save = \"wasi\"` works only with the probes `count` and `lines`, since the others need their host to supply \
         imports\n  = help: give `--save loader`"
    );
    ensure!(entry(module).is_some(), refusal("is for WASI commands, and this module exports no `_start`"));
    ensure!(
        !module.has_shared_memory,
        refusal("cannot see the counts of other threads, and this module has a shared memory")
    );
    let memory = module.exports.iter().find(|it| it.name == "memory" && it.kind == ExternalKind::Memory);
    ensure!(
        memory.is_some_and(|it| it.index == 0) && module.memory_size > Some(0) && !module.has_64_bit_memory,
        refusal("needs the first memory to be exported as `memory`, with 32-bit addresses and at least one page")
    );
    Ok(())
}

fn entry(module: &Outline) -> Option<(&'static str, WasmIndex)> {
    module.exported_functions().find(|&(name, _)| name == ENTRY).map(|(_, function)| (ENTRY, function))
}

/// The saver of a core module. Its imports must be added before any function is, and its code needs the catalog, which
/// is known last.
pub struct Saver {
    /// The output's index for each of the template's imports from WASI.
    imports: Vec<WasmIndex>,
}

/// A profile's catalog, how many counters follow it, and the function that reads them.
pub struct Source<'a> {
    pub file_name: &'a str,
    pub catalog: &'a [u8],
    pub counters: u32,
    pub accessor: WasmIndex,
}

impl Saver {
    /// Imports what the module does not import already.
    pub fn import(module: &Outline, signatures: &Signatures, additions: &mut Additions) -> Result<Self> {
        let bytes = assemble("", 0, 0, &mut Vec::new(), 0)?;
        let template = Outline::read(&bytes)?;
        let types = Signatures::read(&template)?;
        let wanted = (0..).map(WasmIndex).zip(&template.imported_functions).filter(|(_, import)| import.module == WASI);
        let imports = wanted.map(|(index, import)| {
            let ty = types.of_function(index);
            let present = (0..).map(WasmIndex).zip(&module.imported_functions).find(|&(own_index, own)| {
                (own.module, own.name) == (WASI, import.name) && signatures.of_function(own_index) == ty
            });
            present.map(|(index, _)| index).unwrap_or_else(|| {
                let ty = add_type(additions, ty);
                additions.import(WASI, import.name, ty)
            })
        });
        Ok(Self { imports: imports.collect() })
    }

    /// Adds the code, and has the command's endings call it.
    pub fn link(
        self,
        module: &Outline,
        signatures: &Signatures,
        additions: &mut Additions,
        source: Source,
    ) -> Result<Endings> {
        let Source { file_name, catalog, counters, accessor } = source;
        let mut data = profile::without_counters(catalog, counters as usize);
        let is_saved = additions.add_global(ValType::I32);
        let bytes = assemble(file_name, is_saved.0, module.data_segments as u32, &mut data, counters)?;
        additions.add_passive_data(module, &data);

        let template = Outline::read(&bytes)?;
        let types = Signatures::read(&template)?;
        let save = additions.next_function();
        let own = (save.0..).map(WasmIndex).take(template.bodies.len());
        let indices = Vec::from_iter(self.imports.into_iter().chain([accessor]).chain(own));
        for (index, body) in template.indexed_bodies() {
            let patches = renumber::in_code(&bytes, body.get_operators_reader()?, |old| indices[old.0 as usize], None)?;
            let ty = add_type(additions, types.of_function(index));
            additions.add_function(ty, &renumber::apply(&bytes, body.range(), &patches));
        }
        additions.export(SAVE, save);

        let imports = (0..).map(WasmIndex).zip(&module.imported_functions);
        let exits = imports.filter(|(_, it)| matches!(it.module, WASI | "wasi_unstable") && it.name == "proc_exit");
        let exits = Vec::from_iter(exits.map(|(index, _)| index));
        Ok(Endings::add(signatures, additions, save, &exits, entry(module)))
    }
}

/// `data` holds the profile's head, and gains the texts.
fn assemble(file_name: &str, is_saved: u32, segment: u32, data: &mut Vec<u8>, counters: u32) -> Result<Vec<u8>> {
    let head_words = data.len() / 8;
    let each_word = |code: fn(u32, u32) -> String| String::from_iter((0..BORROWED_WORDS).map(|n| code(n + 1, n * 8)));
    let keep = each_word(|local, offset| format!("(local.set {local} (i64.load offset={offset} (local.get $at)))"));
    let restore = each_word(|local, offset| format!("(i64.store offset={offset} (local.get $at) (local.get {local}))"));
    let text = fill(
        template!("wasi/preview1.wat"),
        &[
            ("IS_SAVED", &is_saved),
            ("32 WORDS", &each_word(|_, _| " i64".to_owned())),
            ("KEEP THE WORDS", &keep),
            ("RESTORE THE WORDS", &restore),
            ("HEAD_WORDS", &head_words),
            ("PROFILE_WORDS", &(head_words + counters as usize)),
            ("SAVE", &shared_code(file_name, segment, data)),
        ],
    );
    Ok(wat::parse_str(text)?)
}

fn add_type(additions: &mut Additions, ty: Option<&FuncType>) -> TypeIndex {
    let ty = ty.expect("the template is a valid module");
    // The template has only integers.
    let integer = |ty: &wasmparser::ValType| if *ty == wasmparser::ValType::I64 { ValType::I64 } else { ValType::I32 };
    let [params, results] = [ty.params(), ty.results()].map(|types| Vec::from_iter(types.iter().map(integer)));
    additions.add_type(&params, &results)
}
