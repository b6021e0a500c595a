//! Gives each function one row, however many programs and builds it is in, by the policy of [`Program`].

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use index_vec::{IndexVec, index_vec};

use super::program::{MemberId, Program, is_shared};
use crate::formats::profile::catalog::{Catalog, CatalogFunction};

index_vec::define_index_type! {
    /// A function among those of all the profiles that are read together.
    pub struct RowId = u32;
    DEFAULT = RowId::new(0);
}

/// The row of each of a catalog's functions.
pub type RowsOf = Arc<[RowId]>;

#[derive(Default)]
pub struct Registry {
    /// Each function as it was first seen, and the module that it was seen in.
    rows: IndexVec<RowId, (Arc<CatalogFunction>, Arc<str>)>,
    programs: Vec<Registered>,
    /// By a hash of the build and the selected ids.
    known: HashMap<u64, RowsOf>,
    hasher: RandomState,
}

#[derive(Default)]
struct Registered {
    program: Program,
    rows: IndexVec<MemberId, RowId>,
}

impl Registry {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn function(&self, row: RowId) -> &CatalogFunction {
        &self.rows[row].0
    }

    /// The first module that the function was seen in.
    pub fn module(&self, row: RowId) -> &str {
        &self.rows[row].1
    }

    /// Finds the rows of a catalog's functions, and adds those that are new.
    pub fn add(&mut self, catalog: &Catalog) -> RowsOf {
        let ids: Vec<_> = catalog.functions.iter().map(|function| function.id).collect();
        let key = self.hasher.hash_one((&catalog.build, ids));
        if let Some(rows) = self.known.get(&key) {
            return Arc::clone(rows);
        }
        let new = Program::of(catalog);
        let own = self.position(&new).unwrap_or_else(|| {
            self.programs.push(Registered::default());
            self.programs.len() - 1
        });
        let pairs = self.programs[own].program.pair(&new).pairs;
        let found = self.locate(&new, Some(own), &pairs);
        let module: Arc<str> = catalog.module.as_str().into();
        let rows = found.into_iter().zip(&new.members).map(|(found, member)| {
            found.unwrap_or_else(|| self.rows.push((Arc::clone(&member.function), Arc::clone(&module))))
        });
        let rows: RowsOf = rows.collect();
        let registered = &mut self.programs[own];
        for (member, &row) in registered.program.absorb(new, &pairs).into_iter().zip(rows.iter()) {
            if member == registered.rows.next_idx() {
                registered.rows.push(row);
            }
        }
        self.known.insert(key, Arc::clone(&rows));
        rows
    }

    /// For each row of `other`, a run of the same program, the row here of the same function.
    pub fn counterparts(&self, other: &Self) -> IndexVec<RowId, Option<RowId>> {
        let mut counterparts = index_vec![None; other.len()];
        let mut taken = HashSet::new();
        // Two files that a user compares are builds of one program, whatever they are called.
        let renamed = (self.programs.len() == 1 && other.programs.len() == 1).then_some(0);
        for Registered { program, rows } in &other.programs {
            let own = renamed.or_else(|| self.position(program));
            let pairs = own.map(|own| self.programs[own].program.pair(program).pairs).unwrap_or_default();
            for (&theirs, ours) in rows.iter().zip(self.locate(program, own, &pairs)) {
                if counterparts[theirs].is_none() {
                    counterparts[theirs] = ours.filter(|&ours| taken.insert(ours));
                }
            }
        }
        counterparts
    }

    /// Every row that each of a build's functions may be. Where the evidence leaves several of one name, all are given.
    ///
    /// A user who applies profiles to a build says that they are of it. So if no program here is known to be the same
    /// one, any may be.
    pub fn candidates(&self, build: &Program) -> IndexVec<MemberId, Vec<RowId>> {
        let mut candidates = index_vec![Vec::new(); build.members.len()];
        let own = self.position(build);
        for (position, Registered { program, rows }) in self.programs.iter().enumerate() {
            let one_program = own.is_none_or(|own| own == position);
            let matching = program.pair(build);
            let paired: HashSet<_> = matching.pairs.iter().map(|&(_, new)| new).collect();
            let mut open = HashMap::<&str, Vec<MemberId>>::new();
            for (id, member) in build.members.iter_enumerated().filter(|(id, _)| !paired.contains(id)) {
                open.entry(&member.function.name).or_default().push(id);
            }
            let possible = matching.ambiguous.iter().flat_map(|&old| {
                let namesakes = open.get(program.members[old].function.name.as_str());
                namesakes.into_iter().flatten().map(move |&new| (old, new))
            });
            for (old, new) in matching.pairs.iter().copied().chain(possible) {
                if one_program || is_shared(&program.members[old].function, &build.members[new].function) {
                    candidates[new].push(rows[old]);
                }
            }
        }
        candidates
    }

    fn position(&self, program: &Program) -> Option<usize> {
        program.position_among(self.programs.iter().map(|registered| &registered.program))
    }

    /// The existing row of each member of `new`, which has these `pairs` with the program at `own`. What is left may
    /// be shared with other programs. No row is given twice.
    fn locate(
        &self,
        new: &Program,
        own: Option<usize>,
        pairs: &[(MemberId, MemberId)],
    ) -> IndexVec<MemberId, Option<RowId>> {
        let mut found: IndexVec<MemberId, _> = index_vec![None; new.members.len()];
        let mut taken: IndexVec<RowId, _> = index_vec![false; self.rows.len()];
        if let Some(own) = own {
            for &(old, id) in pairs {
                let row = self.programs[own].rows[old];
                if !std::mem::replace(&mut taken[row], true) {
                    found[id] = Some(row);
                }
            }
        }
        let mut by_name = HashMap::<&str, Vec<MemberId>>::new();
        for (id, member) in new.members.iter_enumerated().filter(|&(id, _)| found[id].is_none()) {
            by_name.entry(&member.function.name).or_default().push(id);
        }
        let others = self.programs.iter().enumerate().filter(|&(position, _)| Some(position) != own);
        for (_, Registered { program, rows }) in others {
            let fits = |old: MemberId, id: MemberId| {
                let is_open = !taken[rows[old]] && found[id].is_none();
                is_open && is_shared(&program.members[old].function, &new.members[id].function)
            };
            let has_namesake = |old: MemberId| {
                let namesakes = || by_name.get(program.members[old].function.name.as_str());
                !taken[rows[old]] && namesakes().into_iter().flatten().any(|&id| fits(old, id))
            };
            // Pairing is slow, and most of a workspace's test binaries have nothing left to share.
            if !program.members.indices().any(has_namesake) {
                continue;
            }
            let mut pairs = program.pair(new).pairs;
            pairs.retain(|&(old, id)| fits(old, id));
            for (old, id) in pairs {
                if !std::mem::replace(&mut taken[rows[old]], true) {
                    found[id] = Some(rows[old]);
                }
            }
        }
        found
    }
}
