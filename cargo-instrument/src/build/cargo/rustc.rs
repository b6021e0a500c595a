//! Reads rustc's command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

const STRIP_ALL: [&str; 2] = ["-s", "--strip-all"];
const STRIP_DEBUG: [&str; 2] = ["-S", "--strip-debug"];

/// Whether a level of debug information gives functions their full names.
pub fn describes_functions(level: &str) -> bool {
    matches!(level, "1" | "2" | "limited" | "full" | "true")
}

/// Whether one argument of rustc makes it, or its linker, drop the symbols.
pub fn strips_symbols(arg: &str) -> bool {
    codegen_option(arg) == Some(("strip", "symbols")) || tells_linker(arg, &STRIP_ALL)
}

/// Whether one argument of rustc leaves a linked file without enough debug information.
pub fn loses_dwarf(arg: &str) -> bool {
    match codegen_option(arg) {
        Some(("debuginfo", level)) => !describes_functions(level),
        Some(("strip" | "split-debuginfo", value)) => !matches!(value, "none" | "off"),
        _ => tells_linker(arg, &STRIP_ALL) || tells_linker(arg, &STRIP_DEBUG),
    }
}

/// The argument, with the linker's flags for stripping changed to keep the symbols, and the debug information if asked.
pub fn without_stripping(arg: OsString, wasm: bool, keep_dwarf: bool) -> OsString {
    let unwanted = if keep_dwarf { [STRIP_ALL, STRIP_DEBUG].concat() } else { STRIP_ALL.to_vec() };
    let Some((option, value)) =
        arg.to_str().filter(|arg| tells_linker(arg, &unwanted)).and_then(|arg| arg.split_once('='))
    else {
        return arg;
    };
    // The flag is replaced rather than removed, which could leave an empty argument. Linkers ignore `-g`.
    let replacement = if !keep_dwarf {
        "-S"
    } else if wasm {
        "--demangle"
    } else {
        "-g"
    };
    let replace = |word: &str| match word {
        // To the C compiler that drives a native link, a bare `-S` means something else.
        "-s" if !wasm => format!("-Wl,{replacement}"),
        _ => Vec::from_iter(word.split(',').map(|flag| if unwanted.contains(&flag) { replacement } else { flag }))
            .join(","),
    };
    format!("{option}={}", Vec::from_iter(value.split(' ').map(replace)).join(" ")).into()
}

fn codegen_option(arg: &str) -> Option<(&str, &str)> {
    arg.trim_start_matches("-C").split_once('=')
}

fn tells_linker(arg: &str, flags: &[&str]) -> bool {
    matches!(codegen_option(arg), Some(("link-arg" | "link-args", value)) if value.split([' ', ',']).any(|word| flags.contains(&word)))
}

/// One run of rustc.
pub struct Unit(Vec<String>);

impl Unit {
    pub fn of(args: &[OsString]) -> Result<Self> {
        let mut words = Vec::new();
        for arg in args.iter().map(|arg| arg.to_string_lossy()) {
            // Cargo moves a command line that is too long into a file.
            match arg.strip_prefix('@') {
                Some(file) => words.extend(std::fs::read_to_string(file)?.lines().map(str::to_owned)),
                None => words.push(arg.into_owned()),
            }
        }
        Ok(Self(words))
    }

    /// The values of a flag such as `--target`, or of a codegen option such as `strip`.
    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(move |(position, arg)| match codegen_option(arg) {
            Some((option, value)) => (option == name).then_some(value),
            None => self.0.get(position + 1).map(|value| &**value).filter(|_| arg == name),
        })
    }

    pub fn value<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.values(name).last()
    }

    /// Whether cargo is having a crate compiled that is neither a build script nor a procedural macro.
    pub fn is_for_target(&self) -> bool {
        // Cargo's questions to rustc and build scripts' own probes ask for no dep-info.
        self.value("--emit").is_some_and(|kinds| kinds.contains("dep-info") && kinds.contains("link"))
            && self.value("--crate-name").is_some_and(|name| !name.starts_with("build_script_"))
            && self.value("--crate-type") != Some("proc-macro")
    }

    /// Whether it also makes an executable or a shared library.
    pub fn is_linked(&self) -> bool {
        // A test without the harness has neither `--test` nor a crate type.
        let mut types = self.values("--crate-type").peekable();
        self.is_for_target() && (types.peek().is_none() || types.any(|kind| matches!(kind, "bin" | "cdylib" | "dylib")))
    }

    pub fn dep_info(&self) -> Option<PathBuf> {
        let name = format!("{}{}.d", self.value("--crate-name")?, self.value("extra-filename").unwrap_or_default());
        Some(Path::new(self.value("--out-dir")?).join(name)).filter(|path| path.exists())
    }
}
