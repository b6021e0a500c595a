//! Indexes an inventory by symbol.
//!
//! Many functions may share a demangled name. A Rust or C++ symbol without its `.llvm.N` is stricter: all the functions
//! that bear it are copies of one instance.

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::inventory::{Candidate, CandidateId, Inventory};
use super::profile_names::ProfileName;
use crate::model::names;

index_vec::define_index_type! {
    /// A symbol of one [`SymbolTable`].
    pub struct SymbolId = u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mangling {
    /// Rust's, with a hash in place of generic arguments.
    Legacy,
    /// Rust's, with generic arguments spelled out.
    V0,
    /// `wasm-function[N]`, which says nothing about the function.
    Placeholder,
    Other,
}

pub struct Symbol<'a> {
    pub text: &'a str,
    pub mangling: Mangling,
    /// Demangled, and without hashes.
    pub name: String,
    pub has_debug_name: bool,
    /// The generic arguments that a legacy symbol hides, if DWARF has them.
    pub arguments: Option<String>,
    /// The functions that bear it, each with its raw spelling there.
    pub copies: Vec<(CandidateId, &'a str)>,
    pub profile_names: Vec<&'a ProfileName>,
}

pub struct SymbolTable<'a> {
    pub functions: &'a IndexVec<CandidateId, Candidate>,
    pub symbols: IndexVec<SymbolId, Symbol<'a>>,
    pub symbols_of: IndexVec<CandidateId, Vec<SymbolId>>,
    pub callers: IndexVec<CandidateId, Vec<CandidateId>>,
    pub has_every_call: bool,
}

impl<'a> SymbolTable<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let functions = &inventory.functions;
        let mut found = IndexMap::<&str, (Vec<_>, Vec<_>)>::new();
        let mut symbols_of = index_vec![Vec::new(); functions.len()];
        let mut callers = index_vec![Vec::new(); functions.len()];
        for (id, function) in functions.iter_enumerated() {
            for raw in &function.symbols {
                let entry = found.entry(names::without_llvm_suffix(raw));
                symbols_of[id].push(SymbolId::new(entry.index()));
                entry.or_default().0.push((id, raw.as_str()));
            }
            function.callees.iter().for_each(|&callee| callers[callee].push(id));
        }
        for name in &inventory.profile_names {
            found.entry(&name.symbol).or_default().1.push(name);
        }
        let symbols = Vec::from_iter(found).into_par_iter().map(|(text, (copies, profile_names))| {
            let (mangling, name) = identify(text);
            let debug_name = inventory.debug_names.get(text).filter(|_| mangling == Mangling::Legacy);
            let arguments = debug_name.and_then(|name| generic_arguments(name));
            Symbol { text, mangling, name, has_debug_name: debug_name.is_some(), arguments, copies, profile_names }
        });
        Self {
            functions,
            symbols: symbols.collect::<Vec<_>>().into(),
            symbols_of,
            callers,
            has_every_call: inventory.has_every_call,
        }
    }
}

impl Symbol<'_> {
    pub fn is_rust(&self) -> bool {
        matches!(self.mangling, Mangling::Legacy | Mangling::V0)
    }

    pub fn functions(&self) -> impl Iterator<Item = CandidateId> + Clone {
        self.copies.iter().map(|&(id, _)| id)
    }
}

/// A legacy Rust symbol as the Itanium name that it would be without its hash.
pub fn without_legacy_hash(symbol: &str) -> Option<String> {
    names::is_legacy_rust(symbol).then(|| format!("{}E", &symbol[..symbol.len() - "17h0123456789abcdefE".len()]))
}

/// Drops the numbers that a compiler or linker appends to keep local symbols apart.
pub fn without_numbers(mut symbol: &str) -> &str {
    while let Some((rest, number)) = symbol.rsplit_once('.')
        && !number.is_empty()
        && number.bytes().all(|byte| byte.is_ascii_digit())
    {
        symbol = [".lto_priv", ".__uniq"].iter().find_map(|mark| rest.strip_suffix(mark)).unwrap_or(rest);
    }
    symbol
}

/// What follows the name in `push<game::{impl#2}::run::{closure_env#0}>`. An `impl`'s number shifts with any edit
/// above it, so it is left out.
fn generic_arguments(debug_name: &str) -> Option<String> {
    let parts = debug_name.split_once('<')?.1.split("{impl#");
    Some(parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit())).collect())
}

fn identify(symbol: &str) -> (Mangling, String) {
    // Mach-O puts an underscore before every symbol.
    let bare = symbol.strip_prefix('_').filter(|bare| bare.starts_with("_Z") || bare.starts_with("_R"));
    let bare = without_numbers(bare.unwrap_or(symbol));
    let name = names::demangle(bare);
    // A clone, such as `….specialized.1`, is mangled as its original is.
    let original = bare.rfind("E.").filter(|_| !bare.ends_with('E')).map_or(bare, |end| &bare[..=end]);
    if names::is_placeholder(bare) {
        (Mangling::Placeholder, String::new())
    } else if bare.starts_with("_R") && name != bare {
        (Mangling::V0, name)
    } else if names::is_legacy_rust(original) || names::without_rust_hash(bare) != bare {
        (Mangling::Legacy, name)
    } else if names::without_crate_hashes(bare) != bare {
        // wasm-bindgen has demangled it.
        (Mangling::V0, name)
    } else {
        (Mangling::Other, name)
    }
}
