//! Adds up `lines` profiles. Blocks mean something only in their own build, so each catalog keeps a record of its own,
//! and `report` joins the records by source function just as it would join the inputs.

use std::sync::Arc;

use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::Record;
use crate::formats::profile::catalog::Catalog;
use crate::formats::renames::Renames;
use crate::model::names;

#[derive(Default)]
pub struct BlockSums(Vec<Record>);

impl BlockSums {
    pub fn add(&mut self, record: &Record, weight: u64, warnings: &mut Warnings) {
        let is_same = |sum: &Record| Arc::ptr_eq(&sum.catalog, &record.catalog) || sum.catalog == record.catalog;
        let position = self.0.iter().position(is_same).unwrap_or_else(|| {
            let [calls, block_counts] = [&record.calls, &record.block_counts].map(|counts| vec![0; counts.len()]);
            self.0.push(Record { block_counts, ..Record::of_calls(Arc::clone(&record.catalog), calls) });
            self.0.len() - 1
        });
        let sum = &mut self.0[position];
        // The reader shares this one with the inputs that follow, which makes the next comparison quick.
        sum.catalog = Arc::clone(&record.catalog);
        if !sum.absorb_counts(record, weight) {
            warnings.saturated(&record.catalog.module);
        }
    }

    pub fn finish(mut self, renames: &Renames) -> Vec<Record> {
        self.0.iter_mut().for_each(|record| rename(Arc::make_mut(&mut record.catalog), renames));
        self.0
    }
}

fn rename(catalog: &mut Catalog, renames: &Renames) {
    let rename = |symbol: &mut String, name: &mut String| {
        let new = renames.get(symbol).filter(|new| !names::is_placeholder(new));
        new.map(|new| (*symbol, *name) = (new.to_owned(), names::demangle(new))).is_some()
    };
    for function in &mut catalog.functions {
        rename(&mut function.symbol, &mut function.name);
        function.aliases.iter_mut().for_each(|alias| *alias = renames.apply(alias));
    }
    if let Some(source) = catalog.coverage.as_mut().map(|coverage| &mut coverage.source)
        && source.instances.iter_mut().map(|it| rename(&mut it.symbol, &mut it.name)).fold(false, |any, it| any | it)
    {
        source.name_functions();
    }
}
