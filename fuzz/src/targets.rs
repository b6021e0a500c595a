//! Each target is a few real command lines that read the file `input`. Their other files come from `fuzz/seeds`.

use std::io::Write;

/// The fuzzer's bytes as they came.
pub const RAW: &str = "raw";

pub struct Target {
    pub name: &'static str,
    pub form: Form,
    commands: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    /// Text that names other files, which must stay within the scratch folder.
    Paths,
    /// A format that holds offsets or lengths.
    Binary,
    /// JSON that goes into a profile, where gzip would hide it from the fuzzer.
    Catalog,
    /// The content of the catalog's section that is named as the target is.
    Section,
    /// Text that takes the place of `INPUT` on the command line. It may name a file, as `Paths` may.
    Argument,
}

const REWRITES: &[&str] = &[
    "rewrite input -o out/file --probe count",
    "rewrite input -o out/file --probe lines",
    "rewrite input -o out/file --probe lines --save wasi",
    "rewrite input -o out/file --probe log",
    "rewrite input -o out/file --probe log --labels-in-data",
    "rewrite input -o out/file --probe hooks",
    "rewrite input -o out/file --probe hooks --labels-in-data",
    "rewrite input -o out/file --probe trace",
    "rewrite input -o out/file --probe trace --trace-keep last --trace-min 1us",
    "rewrite input -o out/file --probe time",
    "remap input input -o out/remap --llvm-profdata false",
];

const REPORTS: &[&str] = &[
    "report input",
    "report input --by crate --fold-generics",
    "report input --tree",
    "report input --callers * --callees * --format json",
    "report input --slowest *",
    "report input --since input",
    "report input --diff fixed/trace.iprof",
    "report input --format json",
    "report input --format csv",
    "report input --format html",
    "report input --format chrome",
    "report input --format firefox",
    "report input --format folded",
    "report input --format flamegraph",
    "report input --format functions",
    "report input --format order",
    "report input --format wasm-split",
    "shrink fixed/module.wasm --profile input -o out/file -q --by label",
    "report input input fixed/count.iprof",
    "merge input --weighted-input 3,input fixed/count.iprof -o out/merged --llvm-profdata false",
    "list fixed/module.wasm --hot-only input",
];

const LINE_REPORTS: &[&str] = &[
    "report input",
    "report input --by label",
    "report input --source",
    "report input --diff fixed/lines.iprof",
    "report input fixed/lines.iprof --format json",
    "report input --format csv",
    "report input --format html",
    "report input --format lcov",
    "report input --format cobertura",
    "report input --format llvm-sample",
    "report input --format order",
    "merge input input fixed/lines.iprof -r fixed/renames.txt -o out/merged",
];

const SYMBOLICATES: &[&str] = &[
    "symbolicate input --wasm fixed/module.wasm",
    "symbolicate input --wasm fixed/wasm.json",
    "symbolicate input --wasm fixed/module.wasm --ignore-offsets",
    "symbolicate input --wasm a.wasm=fixed/module.wasm --wasm wasm://wasm/1=fixed/wasm.json --ignore-offsets",
];

const fn target(name: &'static str, form: Form, commands: &'static [&'static str]) -> Target {
    Target { name, form, commands }
}

pub const ALL: &[Target] = &[
    target("elf-x86_64", Form::Binary, REWRITES),
    target("elf-aarch64", Form::Binary, REWRITES),
    target(
        "dwarf",
        Form::Binary,
        &[
            "rewrite input -o out/file",
            "rewrite input -o out/file --probe hooks",
            "rewrite input -o out/file --probe lines",
            "list input --probe lines --functions *i*",
            "list input --functions absent",
            "remap input input -o out/remap --llvm-profdata false",
        ],
    ),
    target(
        "debug-file",
        Form::Binary,
        &[
            "rewrite fixed/stripped -o out/file --names input",
            "rewrite fixed/stripped -o out/file --names input --probe lines",
            "report fixed/stripped.iprof --symbols input",
        ],
    ),
    target("split-dwarf", Form::Binary, &["rewrite split -o out/file", "rewrite split -o out/file --probe lines"]),
    target("wasm", Form::Binary, REWRITES),
    target(
        "shrink",
        Form::Binary,
        &[
            "shrink input --profile fixed/idle.iprof -o out/file -q",
            "shrink input --profile fixed/idle.iprof -o out/file -q --unused trap --keep *a*",
        ],
    ),
    target(
        "component",
        Form::Binary,
        &[
            "rewrite input -o out/file --probe count",
            "rewrite input -o out/file --probe lines --embed-names=false",
            "rewrite input -o out/file --probe lines --save wasi",
            "list input --names input",
            "symbolicate fixed/stack.txt --wasm input --ignore-offsets",
            "remap input input -o out/remap --llvm-profdata false",
        ],
    ),
    target(
        "wasm-names",
        Form::Binary,
        &[
            "symbolicate fixed/stack.txt --wasm input",
            "symbolicate fixed/stack.txt --wasm input --ignore-offsets",
            "list fixed/stripped.wasm --names input",
        ],
    ),
    target(
        "source-map",
        Form::Text,
        &["rewrite mapped.wasm -o out/file --probe count", "rewrite mapped.wasm -o out/file --probe lines"],
    ),
    target("profile", Form::Binary, REPORTS),
    target("timings", Form::Binary, REPORTS),
    target("recorder", Form::Section, REPORTS),
    target("catalog", Form::Catalog, REPORTS),
    target("blocks", Form::Section, LINE_REPORTS),
    target("source", Form::Section, LINE_REPORTS),
    target("flow", Form::Section, &["report input --format fdata", "report input --format llvm-sample"]),
    target("config", Form::Paths, &["list fixed/module.wasm --instrument-config input", "init --manifest-path input"]),
    target(
        "argument",
        Form::Argument,
        &[
            "list fixed/module.wasm --functions=INPUT",
            "rewrite fixed/module.wasm -o out/file --instrument-functions=INPUT",
            "report fixed/trace.iprof --filter=INPUT",
        ],
    ),
    target("function-list", Form::Text, &["list fixed/module.wasm --functions-file input"]),
    target("fdata", Form::Text, &["list fixed/module.wasm --hot-only input"]),
    target(
        "symbol-map",
        Form::Text,
        &[
            "rewrite fixed/module.wasm -o out/file --baseline input",
            "list fixed/stripped.wasm --names input",
            "symbolicate fixed/stack.txt --wasm input",
            "symbolicate fixed/stack.txt --wasm input --ignore-offsets",
            "remap input fixed/wasm.json -o out/remap --llvm-profdata false",
            "report fixed/withheld.iprof --symbols input",
        ],
    ),
    target(
        "symbols",
        Form::Text,
        &[
            "remap input fixed/symbols.txt -o out/remap --llvm-profdata false",
            "remap input fixed/symbols.txt -r fixed/rules.txt -o out/remap --llvm-profdata false",
        ],
    ),
    target(
        "renames",
        Form::Text,
        &[
            "remap fixed/symbols.txt fixed/symbols.txt -r input -o out/remap",
            "merge fixed/count.iprof -r input -o out/merged",
        ],
    ),
    target(
        "llvm-text",
        Form::Text,
        &[
            "merge input --weighted-input 3,input --text -o out/merged --llvm-profdata false",
            "merge input --sparse -r fixed/renames.txt --text -o out/merged --llvm-profdata false",
            "remap input input -o out/remap --llvm-profdata false",
        ],
    ),
    target("llvm-sample", Form::Binary, &["merge input -o out/merged --llvm-profdata false"]),
    target("input-list", Form::Paths, &["merge --input-files input -o out/merged --llvm-profdata false"]),
    target("frames", Form::Text, SYMBOLICATES),
];

pub fn chosen() -> &'static Target {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    ALL.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
}

impl Target {
    /// Writes the input and picks its command. The choice rests on all the bytes, so that seeds are ordinary files.
    pub fn prepare(&self, data: &[u8]) -> Option<Vec<String>> {
        let leaves_folder = || data.contains(&b'/') || data.contains(&b'\\') || data.windows(2).any(|two| two == b"..");
        match self.form {
            Form::Paths | Form::Argument if data.contains(&0) || leaves_folder() => return None,
            Form::Catalog => replace("input", &profile_of(data)),
            Form::Section => replace("input", &profile_with_section(self.name, data)),
            _ => replace("input", data),
        }
        replace(RAW, data);
        let sum: usize = data.iter().map(|&byte| usize::from(byte)).sum();
        let command = self.commands[sum % self.commands.len()];
        Some(command.split(' ').map(|word| word.replace("INPUT", &String::from_utf8_lossy(data))).collect())
    }
}

/// Makes a new file, as the old one may be mapped still, or kept as a finding.
fn replace(path: &str, bytes: &[u8]) {
    let _ = std::fs::remove_file(path);
    std::fs::write(path, bytes).expect("the scratch folder is writable");
}

fn profile_of(catalog: &[u8]) -> Vec<u8> {
    with_catalog(include_bytes!("../../tests/report/fixtures/trace.v1.iprof"), &gzip(catalog))
}

/// The `lines` fixture with a section before its own, which a reader takes in place of a later one with that tag.
fn profile_with_section(tag: &str, content: &[u8]) -> Vec<u8> {
    let fixture = include_bytes!("../../tests/report/fixtures/lines.v2.iprof");
    let [offset, length] = [24, 32].map(|at| u64::from_le_bytes(*fixture[at..].first_chunk().unwrap()) as usize);
    let (tag, content) = (format!("{tag:\0<8}"), gzip(content));
    let section = [tag.as_bytes(), &(content.len() as u64).to_le_bytes(), &content].concat();
    with_catalog(fixture, &[&section, &fixture[offset..offset + length]].concat())
}

/// A profile with another catalog, which is put at its end. docs/profile-format.md has the offsets.
fn with_catalog(profile: &[u8], catalog: &[u8]) -> Vec<u8> {
    let header = [0, profile.len(), catalog.len()].map(|word| (word as u64).to_le_bytes());
    [&profile[..16], header.as_flattened(), &profile[40..], catalog].concat()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(content).and_then(|()| gzip.finish()).expect("memory takes any write")
}
