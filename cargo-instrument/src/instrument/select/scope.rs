//! The functions that are selected when neither `functions` nor `functions-file` is given.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::model::names::path::is_standard_crate;
use crate::model::patterns::Spellings;
use crate::model::probe::{Probe, ProbeOptions};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Scope {
    Everything,
    /// The functions of these crates, those that the sources in these folders keep unmangled, and exported ones.
    Workspace {
        crates: BTreeSet<String>,
        folders: BTreeSet<PathBuf>,
    },
}

/// What runtimes and bindings export, beside names that start with two underscores.
const RUNTIME_EXPORTS: [&str; 7] =
    ["_start", "_init", "_fini", "_initialize", "cabi_realloc", "rust_eh_personality", "wasi_thread_start"];

impl Scope {
    /// The scope of a workspace with these targets, each given by its name and its root source file.
    pub fn workspace<'a>(targets: impl IntoIterator<Item = (&'a str, &'a Path)>) -> Self {
        let (crates, folders) = targets
            .into_iter()
            .map(|(name, source)| (name.replace('-', "_"), source.parent().unwrap_or(source).to_owned()))
            .unzip();
        Self::Workspace { crates, folders }
    }

    pub(super) fn prepare<'a>(&'a self, options: &'a ProbeOptions) -> DefaultSelection<'a> {
        let Self::Workspace { crates, folders } = self else { return DefaultSelection::Everything };
        let callees = match options.probe {
            Probe::Log => vec![options.logger_name.as_str()],
            Probe::Hooks => options.enter_hook.iter().chain(&options.exit_hook).map(String::as_str).collect(),
            Probe::Count | Probe::Lines | Probe::Trace | Probe::Time => Vec::new(),
        };
        DefaultSelection::Workspace { crates, unmangled: unmangled_in(folders), callees }
    }
}

pub(super) enum DefaultSelection<'a> {
    Everything,
    Workspace {
        crates: &'a BTreeSet<String>,
        unmangled: HashSet<String>,
        /// The functions that probes call. Nobody means to instrument those, and a rewriter would have to skip them.
        callees: Vec<&'a str>,
    },
}

impl DefaultSelection<'_> {
    /// Why the function is selected, if it is.
    pub fn takes(&self, is_exported: bool, spellings: &Spellings) -> Option<String> {
        let Self::Workspace { crates, unmangled, callees } = self else {
            return Some("everything, by default".to_owned());
        };
        let is_runtime = |symbol: &str| symbol.starts_with("__") || RUNTIME_EXPORTS.contains(&symbol);
        if spellings.symbols().any(|symbol| callees.contains(&symbol)) {
            None
        } else if let Some(root) = spellings.roots().find(|&root| crates.contains(root)) {
            Some(format!("in the workspace's crate `{root}`"))
        } else if spellings.symbols().any(|symbol| unmangled.contains(symbol)) {
            Some("#[no_mangle]".to_owned())
        } else {
            let is_own = !spellings.root().is_some_and(is_standard_crate) && !spellings.symbols().all(is_runtime);
            (is_exported && is_own).then(|| "exported".to_owned())
        }
    }
}

/// The symbols that `no_mangle` and `export_name` give in the Rust files below `folders`.
///
/// In an executable's symbol table such a function looks just like one of the C library's, so only the source tells.
fn unmangled_in(folders: &BTreeSet<PathBuf>) -> HashSet<String> {
    let mut symbols = HashSet::new();
    let mut pending: Vec<_> = folders.iter().cloned().collect();
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_generated =
                    name.starts_with('.') || name == "node_modules" || path.join("CACHEDIR.TAG").exists();
                pending.extend((!is_generated && !folders.contains(&path)).then_some(path));
            } else if name.ends_with(".rs") && path.is_file() {
                let source = std::fs::read_to_string(path).unwrap_or_default();
                symbols.extend(declared_unmangled(&source).map(str::to_owned));
            }
        }
    }
    symbols
}

fn declared_unmangled(source: &str) -> impl Iterator<Item = &str> {
    let kept = source.split("no_mangle").skip(1).filter_map(|item| {
        let words = item.lines().flat_map(|line| line.split("//").next().unwrap_or(line).split_whitespace());
        let mut words = words.skip_while(|word| !["fn", "static"].contains(&word.rsplit(']').next().unwrap_or(word)));
        words.next().filter(|keyword| keyword.ends_with("fn"))?;
        words.next()?.trim_start_matches("r#").split(['(', '<']).next()
    });
    let renamed = source
        .split("export_name")
        .skip(1)
        .filter_map(|rest| rest.trim_start().strip_prefix('=')?.trim_start().strip_prefix('"')?.split('"').next());
    kept.chain(renamed)
}

#[cfg(test)]
mod tests {
    #[test]
    fn unmangled_functions_are_found_in_source() {
        let source = r#"
            #[unsafe(no_mangle)]
            /// The fn that starts it all.
            #[inline(never)] pub unsafe extern "C" fn start(argument: i32) {}
            #[no_mangle] static TABLE: u8 = 0;
            unsafe extern "C" { fn from_c(); }
            #[export_name = "renamed"] fn original() {}
        "#;
        assert_eq!(super::declared_unmangled(source).collect::<Vec<_>>(), ["start", "renamed"]);
    }
}
