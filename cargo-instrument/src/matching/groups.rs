//! Gathers the symbols of two builds whose names allow them to be the same function.

use index_vec::IndexVec;
use indexmap::IndexMap;

use super::itanium::Node;
use super::rules::Rules;
use super::rust_names::Path;
use super::side::Both;
use super::side::Side::{self, New, Old};
use super::symbol_table::{Mangling, Symbol, SymbolId, without_legacy_hash, without_numbers};

index_vec::define_index_type! {
    pub struct GroupId = u32;
}

/// How far two names may differ. A symbol is matched at the first tier that offers it any candidate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// The same under llvm-cxxmap's rules, thunk offsets and local numbering included.
    Equivalent,
    /// The same under llvm-cxxmap's rules.
    Renumbered,
    /// The same under llvm-cxxmap's rules, but for Rust's hash.
    Rehashed,
    /// The same but for hashes.
    Name,
    /// This and the rest lead from one Rust mangling to the other, by the forms of [`Path`].
    Spelled,
    Generic,
    Member,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Tree(Node, String),
    Name(String),
    /// With the mangling that it has in the old build.
    Path(Mangling, String),
}

/// The symbols of each build that have one key, paired already or not.
pub type Group = Both<Vec<SymbolId>>;

/// The groups with symbols of both builds. `renamed` gives the names that path rules make of the old symbols, and
/// then leaves out the old symbols that they do not touch.
pub fn gather(
    tier: Tier,
    symbols: Both<&IndexVec<SymbolId, Symbol>>,
    renamed: Option<&IndexVec<SymbolId, Option<String>>>,
    rules: &mut Rules,
) -> Vec<Group> {
    let mut groups = IndexMap::<Key, Group>::new();
    for side in [Old, New] {
        for (id, symbol) in symbols[side].iter_enumerated() {
            let name = match renamed {
                Some(renamed) if side == Old => renamed[id].as_ref(),
                _ => Some(&symbol.name),
            };
            if let Some(key) = name.and_then(|name| key(tier, side, symbol, name, renamed.is_some(), rules)) {
                groups.entry(key).or_default()[side].push(id);
            }
        }
    }
    groups.into_values().filter(|group| group.iter().all(|members| !members.is_empty())).collect()
}

fn key(tier: Tier, side: Side, symbol: &Symbol, name: &str, renamed: bool, rules: &mut Rules) -> Option<Key> {
    let across = |form: &dyn Fn(Path) -> Option<String>| {
        let in_old = match (symbol.mangling, side) {
            (Mangling::Legacy, Old) | (Mangling::V0, New) => Mangling::Legacy,
            (Mangling::V0, _) | (Mangling::Legacy, _) => Mangling::V0,
            _ => return None,
        };
        Some(Key::Path(in_old, form(Path::new(name))?))
    };
    let mut tree = |text: &str| rules.equivalences.as_mut()?.identify(text);
    match tier {
        Tier::Equivalent | Tier::Renumbered if symbol.mangling == Mangling::Placeholder => None,
        Tier::Equivalent => tree(symbol.text).map(|identity| Key::Tree(identity.node, identity.numbering)),
        Tier::Renumbered => tree(symbol.text).map(|identity| Key::Tree(identity.node, String::new())),
        Tier::Rehashed => tree(&without_legacy_hash(symbol.text)?).map(|tree| Key::Tree(tree.node, String::new())),
        // Demangling loses which variant of a constructor or destructor a symbol is.
        Tier::Name if !symbol.is_rust() && !renamed && symbol.text.starts_with("_Z") => {
            Some(Key::Name(without_numbers(symbol.text).to_owned()))
        }
        Tier::Name => Some(Key::Name(name.to_owned())),
        Tier::Spelled => across(&|path| Some(path.spelled())),
        Tier::Generic => across(&|path| Some(path.generic())),
        Tier::Member => across(&|path| path.member(symbol.mangling)),
    }
}
