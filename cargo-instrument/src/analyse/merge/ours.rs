//! Adds up `.iprof` profiles: sends each record to the sum of its module, under the names that the remap file gives.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::blocks::BlockSums;
use super::module::Module;
use super::nameless::NamelessSums;
use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::Profile;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::renames::Renames;
use crate::matching::{MemberId, Program};
use crate::model::names;

#[derive(Default)]
pub struct Sum {
    /// The sums without timings, and those with. Kept apart, they let a report say which calls the times cover.
    modules: [Vec<Module>; 2],
    routes: VecDeque<Route>,
    blocks: BlockSums,
    nameless: NamelessSums,
    had_traces: bool,
}

/// Where the counts that come with one catalog go.
struct Route {
    catalog: Arc<Catalog>,
    is_timed: bool,
    module: usize,
    members: Vec<MemberId>,
}

impl Sum {
    pub fn add(&mut self, profile: Profile, weight: u64, renames: &Renames, warnings: &mut Warnings) {
        warnings.general.extend(profile.warnings);
        for (stub, record) in profile.nameless {
            self.had_traces |= record.trace.is_some();
            self.nameless.add(stub, &record, weight, warnings);
        }
        for record in profile.records {
            self.had_traces |= record.trace.is_some();
            if record.catalog.coverage.is_some() {
                self.blocks.add(&record, weight, warnings);
                continue;
            }
            let is_timed = record.timings.is_some();
            let is_same = |route: &Route| Arc::ptr_eq(&route.catalog, &record.catalog) && route.is_timed == is_timed;
            let known = self.routes.iter().position(is_same);
            let route = known.and_then(|position| self.routes.remove(position));
            let route = route.unwrap_or_else(|| self.route(&record.catalog, is_timed, renames, warnings));
            let module = &mut self.modules[usize::from(is_timed)][route.module];
            if let Some(timings) = &record.timings {
                module.timings.get_or_insert_default().add(timings, weight, |function| route.members[function].index());
                module.probe_cost_ps = module.probe_cost_ps.max(record.probe_cost_ps);
            }
            for (&member, (function, calls)) in route.members.iter().zip(record.functions()) {
                if calls.is_none() {
                    module.totals[member].skipped.get_or_insert_with(|| "a profile was cut short".to_owned());
                }
                let mut adder = Adder::new(weight);
                adder.add(&mut module.totals[member].calls, calls.unwrap_or(0));
                if adder.saturated {
                    warnings.saturated(&function.name);
                }
            }
            // A catalog that the reader has forgotten will not come again.
            self.routes.retain(|route| Arc::strong_count(&route.catalog) > 1);
            self.routes.push_front(route);
        }
    }

    fn route(&mut self, catalog: &Arc<Catalog>, is_timed: bool, renames: &Renames, warnings: &mut Warnings) -> Route {
        let modules = &mut self.modules[usize::from(is_timed)];
        let (renamed, indices) = rename(catalog, renames);
        let build = Program::of(&renamed);
        let module = build.position_among(modules.iter().map(|module| &module.program)).unwrap_or_else(|| {
            modules.push(Module::default());
            modules.len() - 1
        });
        modules[module].wasm.clone_from(&catalog.wasm);
        let members = modules[module].admit(build, warnings);
        Route {
            catalog: Arc::clone(catalog),
            is_timed,
            module,
            members: indices.iter().map(|&index| members[index]).collect(),
        }
    }

    /// The sum, unless no input had a record.
    pub fn finish(self, renames: &Renames, warnings: &mut Warnings) -> Option<Profile> {
        if self.had_traces {
            let text = "a merged trace holds calls but no times: for those, give the traces themselves to `report`, or \
                record with `--probe time`, whose times `merge` keeps";
            warnings.general.push(text.to_owned());
        }
        let records: Vec<_> =
            self.modules.into_iter().flatten().map(Module::finish).chain(self.blocks.finish(renames)).collect();
        let nameless = self.nameless.finish();
        (records.len() + nameless.len() > 0).then(|| Profile { records, nameless, ..Profile::default() })
    }
}

/// The catalog under its new symbols, and each function's index in it. Two symbols that get one name become one
/// function.
fn rename(catalog: &Catalog, renames: &Renames) -> (Catalog, Vec<usize>) {
    let mut functions: Vec<CatalogFunction> = Vec::new();
    let mut origins = HashMap::new();
    let indices = catalog.functions.iter().map(|function| {
        // An index is no name: in another build it is another function, so nameless ones are matched by their code.
        let symbol = renames.get(&function.symbol).filter(|new| !names::is_placeholder(new));
        let symbol = symbol.unwrap_or(&function.symbol);
        match origins.entry(symbol) {
            Entry::Vacant(entry) => drop(entry.insert((&function.symbol, functions.len()))),
            Entry::Occupied(entry) if *entry.get().0 != function.symbol => {
                let index = entry.get().1;
                functions[index].skipped = functions[index].skipped.take().or_else(|| function.skipped.clone());
                return index;
            }
            Entry::Occupied(_) => {}
        }
        let name = if symbol == function.symbol { function.name.clone() } else { names::demangle(symbol) };
        let aliases = function.aliases.iter().map(|alias| renames.apply(alias)).collect();
        functions.push(CatalogFunction { name, symbol: symbol.to_owned(), aliases, ..function.clone() });
        functions.len() - 1
    });
    let indices = indices.collect();
    (Catalog { module: catalog.module.clone(), build: catalog.build.clone(), functions, ..Catalog::default() }, indices)
}
