//! The sum of one module's profiles over its builds, with a row for each function that any build has.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::Record;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::matching;
use crate::model::function::FunctionId;
use crate::model::names;

/// A build that comes back after this many others is matched by function again.
const REMEMBERED_BUILDS: usize = 16;
/// What every C program or library has, besides names that start with `_`.
const STARTUP_CODE: [&str; 5] = ["main", "frame_dummy", "register_tm_clones", "deregister_tm_clones", "call_weak_fn"];

#[derive(Default)]
pub struct Module {
    pub calls: Vec<u64>,
    /// Each function as the last catalog to have it describes it. Its id, and those of its callees, are row numbers.
    rows: Vec<CatalogFunction>,
    files: Vec<String>,
    /// Each build's hash and the rows of its ids, latest first.
    builds: VecDeque<(String, HashMap<FunctionId, usize>)>,
}

impl Module {
    pub fn name(&self) -> &str {
        self.files.last().map_or("", String::as_str)
    }

    pub fn is_named_as(&self, catalog: &Catalog) -> bool {
        self.files.contains(&catalog.module) || self.builds.iter().any(|(build, _)| *build == catalog.build)
    }

    /// Whether a file of another name is a build of this program, as `app-2` is of `app-1`.
    pub fn resembles(&self, catalog: &Catalog) -> bool {
        fn own_names(functions: &[CatalogFunction]) -> HashSet<&str> {
            let names = functions.iter().map(|function| function.name.as_str());
            let telling = |name: &&str| !name.starts_with('_') && !names::is_placeholder(name);
            names.filter(telling).filter(|name| !STARTUP_CODE.contains(name)).collect()
        }
        let (known, new) = (own_names(&self.rows), own_names(&catalog.functions));
        2 * known.intersection(&new).count() > known.len().min(new.len())
    }

    /// The row of each of the catalog's functions, new rows included.
    pub fn admit(&mut self, catalog: Catalog, warnings: &mut Warnings) -> Vec<usize> {
        let known = self.builds.iter().position(|(build, _)| *build == catalog.build);
        let mut ids = known.and_then(|place| self.builds.remove(place)).map(|(_, ids)| ids).unwrap_or_default();
        if !self.builds.is_empty() && catalog.functions.iter().any(|function| !ids.contains_key(&function.id)) {
            self.match_functions(&catalog, &mut ids, warnings);
        }
        let rows: Vec<usize> = (catalog.functions.iter())
            .map(|function| {
                *ids.entry(function.id).or_insert_with(|| {
                    self.rows.push(function.clone());
                    self.rows.len() - 1
                })
            })
            .collect();
        for (mut function, &row) in catalog.functions.into_iter().zip(&rows) {
            function.skipped = function.skipped.or(self.rows[row].skipped.take());
            function.inlined |= self.rows[row].inlined;
            self.rows[row] = renumber(function, |id| ids.get(&id).map(|&row| FunctionId(row as u32)));
        }
        self.calls.resize(self.rows.len(), 0);
        self.files.retain(|file| *file != catalog.module);
        self.files.push(catalog.module);
        self.builds.truncate(REMEMBERED_BUILDS - 1);
        self.builds.push_front((catalog.build, ids));
        rows
    }

    fn match_functions(&self, catalog: &Catalog, ids: &mut HashMap<FunctionId, usize>, warnings: &mut Warnings) {
        let matching = matching::between_functions(&self.rows, &catalog.functions);
        let taken: HashSet<usize> = ids.values().copied().collect();
        for (row, place) in matching.pairs.into_iter().filter(|(row, _)| !taken.contains(row)) {
            ids.entry(catalog.functions[place].id).or_insert(row);
        }
        for row in matching.ambiguous.into_iter().filter(|row| !taken.contains(row)) {
            warnings.add("is ambiguous between the builds, so each build's calls are kept apart", &self.rows[row].name);
        }
    }

    /// The functions of the last build keep their ids. Those that it lacks are numbered after them.
    pub fn finish(mut self) -> Record {
        let module = self.name().to_owned();
        let (mut build, last) = self.builds.pop_front().unwrap_or_default();
        let mut fresh = last.keys().max().map_or(0, |id| id.0.wrapping_add(1));
        let kept: HashMap<usize, FunctionId> = last.into_iter().map(|(id, row)| (row, id)).collect();
        let new_id = |row| {
            kept.get(&row).copied().unwrap_or_else(|| {
                fresh = fresh.wrapping_add(1);
                FunctionId(fresh.wrapping_sub(1))
            })
        };
        let ids: Vec<FunctionId> = (0..self.rows.len()).map(new_id).collect();
        let renumbered = self.rows.into_iter().map(|function| renumber(function, |row| Some(ids[row.0 as usize])));
        let mut rows: Vec<_> = renumbered.zip(self.calls).collect();
        rows.sort_by_key(|(function, _)| function.id);
        // A function that some build could not count may have run there, so a sum of 0 proves nothing.
        rows.iter_mut().filter(|(_, calls)| *calls > 0).for_each(|(function, _)| function.skipped = None);
        if kept.len() < rows.len() {
            // These are no longer the ids of any one build.
            let mut hasher = blake3::Hasher::new();
            hasher.update(build.as_bytes());
            for (function, _) in &rows {
                hasher.update(&function.id.0.to_le_bytes()).update(function.symbol.as_bytes());
            }
            build = hasher.finalize().to_hex().to_string();
        }
        let (functions, calls) = rows.into_iter().unzip();
        Record { catalog: Arc::new(Catalog { module, build, functions }), calls, trace: None }
    }
}

/// Gives a function and its callees new ids, and drops the callees that get none.
fn renumber(mut function: CatalogFunction, new_id: impl Fn(FunctionId) -> Option<FunctionId>) -> CatalogFunction {
    function.id = new_id(function.id).unwrap_or(function.id);
    if let Some(shape) = &mut function.shape {
        shape.callees = shape.callees.iter().copied().filter_map(&new_id).collect();
    }
    function
}
