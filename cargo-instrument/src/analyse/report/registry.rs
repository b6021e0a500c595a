//! Gives each function one row, however many modules and builds it is in. Ids are never compared across builds.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::matching;

/// The row of each of a catalog's functions.
pub type RowsOf = Arc<[usize]>;

#[derive(Default)]
pub struct Registry {
    /// For each row, the source that brought it and its place in that catalog.
    rows: Vec<(usize, usize)>,
    /// The catalogs that brought new rows. No other catalog is kept.
    sources: Vec<(Arc<Catalog>, RowsOf)>,
    /// By a hash of the build and the selected ids.
    known: HashMap<u64, RowsOf>,
    hasher: RandomState,
}

impl Registry {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn function(&self, row: usize) -> &CatalogFunction {
        let (source, place) = self.rows[row];
        &self.sources[source].0.functions[place]
    }

    /// The first module that the function was seen in.
    pub fn module(&self, row: usize) -> &str {
        &self.sources[self.rows[row].0].0.module
    }

    /// Finds the rows of a catalog's functions, and adds those that are new.
    pub fn add(&mut self, catalog: &Arc<Catalog>) -> RowsOf {
        let ids: Vec<_> = catalog.functions.iter().map(|function| function.id).collect();
        let key = self.hasher.hash_one((&catalog.build, ids));
        if let Some(rows) = self.known.get(&key) {
            return Arc::clone(rows);
        }
        let before = self.rows.len();
        let found = self.locate(catalog, false);
        let mut row = |(place, found): (usize, Option<usize>)| {
            found.unwrap_or_else(|| {
                self.rows.push((self.sources.len(), place));
                self.rows.len() - 1
            })
        };
        let rows: RowsOf = found.into_iter().enumerate().map(&mut row).collect();
        if self.rows.len() > before {
            self.sources.push((Arc::clone(catalog), Arc::clone(&rows)));
        }
        self.known.insert(key, Arc::clone(&rows));
        rows
    }

    /// For each row of `other`, a run of the same program, the row here of the same function.
    pub fn counterparts(&self, other: &Self) -> Vec<Option<usize>> {
        let mut counterparts = vec![None; other.len()];
        let mut taken = HashSet::new();
        // Two files that a user compares are builds of one program, whatever they are called.
        let renamed = self.sources.len() == 1 && other.sources.len() == 1;
        for (catalog, rows) in &other.sources {
            let found = self.locate(catalog, renamed);
            for (&theirs, ours) in rows.iter().zip(found) {
                if counterparts[theirs].is_none() {
                    counterparts[theirs] = ours.filter(|&ours| taken.insert(ours));
                }
            }
        }
        counterparts
    }

    /// The existing row of each of a catalog's functions. No row is given twice.
    fn locate(&self, catalog: &Catalog, renamed: bool) -> Vec<Option<usize>> {
        let mut found = vec![None; catalog.functions.len()];
        let mut taken = vec![false; self.rows.len()];
        let mut places = HashMap::<&str, Vec<usize>>::new();
        for (place, function) in catalog.functions.iter().enumerate() {
            places.entry(&function.name).or_default().push(place);
        }
        // The surest evidence goes first.
        let mut sources: Vec<_> = self.sources.iter().collect();
        sources.sort_by_key(|(source, _)| (source.build != catalog.build, source.module != catalog.module));
        for (source, rows) in sources {
            let one_program = renamed || source.build == catalog.build || source.module == catalog.module;
            let fits = |old: usize, new: usize| {
                let is_open = !taken[rows[old]] && found[new].is_none();
                is_open && (one_program || is_shared(&source.functions[old], &catalog.functions[new]))
            };
            let has_namesake = |(old, function): (usize, &CatalogFunction)| {
                !taken[rows[old]] && places.get(function.name.as_str()).into_iter().flatten().any(|&new| fits(old, new))
            };
            // Pairing is slow, and most of a workspace's test binaries have nothing left to share.
            if !found.contains(&None) || !(one_program || source.functions.iter().enumerate().any(has_namesake)) {
                continue;
            }
            let mut pairs = matching::between_catalogs(source, catalog).pairs;
            pairs.retain(|&(old, new)| fits(old, new));
            for (old, new) in pairs {
                (found[new], taken[rows[old]]) = (Some(rows[old]), true);
            }
        }
        found
    }
}

/// Whether like-named functions of two different programs are one, as a library's function is in each test binary.
/// A bare C name is no proof: every program has its own `main`.
fn is_shared(one: &CatalogFunction, other: &CatalogFunction) -> bool {
    let code = |function: &CatalogFunction| (function.size, function.shape.as_ref().map(|shape| shape.hash));
    let same_source = match (&one.file, &other.file) {
        (Some(one), Some(other)) => one == other,
        _ => one.name != one.symbol,
    };
    one.name == other.name && (same_source || code(one) == code(other))
}
