//! Adds up `.iprof` profiles: sends each record to the sum of its module, under the names that the remap file gives.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::module::Module;
use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::profile::{Profile, Reader};
use crate::formats::renames::Renames;
use crate::io::shell;
use crate::model::names;

const REMEMBERED_ROUTES: usize = 4;

#[derive(Default)]
pub struct Sum {
    reader: Reader,
    modules: Vec<Module>,
    routes: VecDeque<Route>,
    had_traces: bool,
}

/// Where the counts that come with one catalog go.
struct Route {
    catalog: Arc<Catalog>,
    module: usize,
    rows: Vec<usize>,
}

impl Sum {
    pub fn add(&mut self, path: &Path, weight: u64, renames: &Renames, warnings: &mut Warnings) -> Result<()> {
        for record in self.reader.read(path)?.records {
            self.had_traces |= record.trace.is_some();
            let known = self.routes.iter().position(|route| Arc::ptr_eq(&route.catalog, &record.catalog));
            let route = known.and_then(|place| self.routes.remove(place));
            let route = route.unwrap_or_else(|| self.route(&record.catalog, renames, warnings));
            for (&row, (function, calls)) in route.rows.iter().zip(record.functions()) {
                let mut adder = Adder::new(weight);
                adder.add(&mut self.modules[route.module].calls[row], calls.unwrap_or(0));
                if adder.saturated {
                    warnings.saturated(&function.name);
                }
            }
            self.routes.truncate(REMEMBERED_ROUTES - 1);
            self.routes.push_front(route);
        }
        Ok(())
    }

    fn route(&mut self, catalog: &Arc<Catalog>, renames: &Renames, warnings: &mut Warnings) -> Route {
        let (renamed, places) = rename(catalog, renames);
        let same_file = self.modules.iter().position(|module| module.is_named_as(&renamed));
        let module = same_file.or_else(|| self.same_program(&renamed)).unwrap_or_else(|| {
            self.modules.push(Module::default());
            self.modules.len() - 1
        });
        let rows = self.modules[module].admit(renamed, warnings);
        Route { catalog: Arc::clone(catalog), module, rows: places.iter().map(|&place| rows[place]).collect() }
    }

    fn same_program(&self, catalog: &Catalog) -> Option<usize> {
        let place = self.modules.iter().position(|module| module.resembles(catalog))?;
        let (new, known) = (&catalog.module, self.modules[place].name());
        shell::note(format_args!("`{new}` has most of its functions in common with `{known}`, and is added to it"));
        Some(place)
    }

    /// The sum, unless no input had a record.
    pub fn finish(self) -> Option<Profile> {
        if self.had_traces {
            shell::warn("a merged profile holds calls but no times: for those, give the traces themselves to `report`");
        }
        let records: Vec<_> = self.modules.into_iter().map(Module::finish).collect();
        (!records.is_empty()).then_some(Profile { records })
    }
}

/// The catalog under its new symbols, and each function's place in it. Two symbols that get one name become one
/// function.
fn rename(catalog: &Catalog, renames: &Renames) -> (Catalog, Vec<usize>) {
    let mut functions: Vec<CatalogFunction> = Vec::new();
    let mut origins = HashMap::new();
    let places = catalog.functions.iter().map(|function| {
        // An index is no name: in another build it is another function, so nameless ones are matched by their code.
        let symbol = renames.get(&function.symbol).filter(|new| !names::is_placeholder(new));
        let symbol = symbol.unwrap_or(&function.symbol);
        match origins.entry(symbol) {
            Entry::Vacant(entry) => drop(entry.insert((&function.symbol, functions.len()))),
            Entry::Occupied(entry) if *entry.get().0 != function.symbol => {
                let place = entry.get().1;
                functions[place].skipped = functions[place].skipped.take().or_else(|| function.skipped.clone());
                return place;
            }
            Entry::Occupied(_) => {}
        }
        let name = if symbol == function.symbol { function.name.clone() } else { names::demangle(symbol) };
        let aliases = function.aliases.iter().map(|alias| renames.apply(alias)).collect();
        functions.push(CatalogFunction { name, symbol: symbol.to_owned(), aliases, ..function.clone() });
        functions.len() - 1
    });
    let places = places.collect();
    (Catalog { module: catalog.module.clone(), build: catalog.build.clone(), functions }, places)
}
