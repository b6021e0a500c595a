//! The symbols of two builds, and how far they are paired. `symbols` fills this in.

use index_vec::IndexVec;

use super::groups::{Group, GroupId};
use super::side::Both;
use super::side::Side::{self, New, Old};
use super::symbol_table::{SymbolId, SymbolTable};

pub struct Pairing<'a> {
    pub builds: Both<SymbolTable<'a>>,
    /// For each symbol, its counterpart. Only rules give several old symbols the same one.
    pub partners: Both<IndexVec<SymbolId, Option<SymbolId>>>,
    /// For each symbol that its name did not settle, the group in which it has candidates.
    pub group_of: Both<IndexVec<SymbolId, Option<GroupId>>>,
    pub groups: IndexVec<GroupId, Group>,
    /// For each old symbol, whether its partner is the same symbol or the one that a rule names.
    pub stated: IndexVec<SymbolId, bool>,
}

impl Pairing<'_> {
    pub fn join(&mut self, old: SymbolId, new: SymbolId) {
        self.partners[Old][old] = Some(new);
        self.partners[New][new] = Some(old);
    }

    pub fn is_free(&self, side: Side, symbol: SymbolId) -> bool {
        self.partners[side][symbol].is_none() && self.group_of[side][symbol].is_none()
    }

    pub fn is_open(&self, side: Side, symbol: SymbolId, group: GroupId) -> bool {
        self.partners[side][symbol].is_none() && self.group_of[side][symbol] == Some(group)
    }

    /// A group's symbols that are still to be paired in it.
    pub fn open(&self, side: Side, group: GroupId) -> impl Iterator<Item = SymbolId> {
        self.groups[group][side].iter().copied().filter(move |&symbol| self.is_open(side, symbol, group))
    }

    /// Whether an unpaired old symbol has candidates left.
    pub fn is_ambiguous(&self, old: SymbolId) -> bool {
        self.group_of[Old][old]
            .is_some_and(|group| self.is_open(Old, old, group) && self.open(New, group).next().is_some())
    }
}
