//! Adds up profiles that hold no names. Each build keeps a record of its own, which its symbol map names later.

use std::sync::Arc;

use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::Record;
use crate::formats::profile::withheld::Stub;
use crate::model::timings::TimingSum;

#[derive(Default)]
pub struct NamelessSums(Vec<(Stub, Record, Option<TimingSum>)>);

impl NamelessSums {
    pub fn add(&mut self, stub: Stub, record: &Record, weight: u64, warnings: &mut Warnings) {
        let position = self.0.iter().position(|(known, ..)| *known == stub).unwrap_or_else(|| {
            let empty = Record::of_calls(Arc::clone(&record.catalog), vec![0; record.calls.len()]);
            self.0.push((stub, Record { block_counts: vec![0; record.block_counts.len()], ..empty }, None));
            self.0.len() - 1
        });
        let (stub, sum, timings) = &mut self.0[position];
        if !sum.absorb_counts(record, weight) {
            warnings.saturated(&stub.module);
        }
        if let Some(added) = &record.timings {
            timings.get_or_insert_default().add(added, weight, |function| function);
            sum.probe_cost_ps = sum.probe_cost_ps.max(record.probe_cost_ps);
        }
    }

    pub fn finish(self) -> Vec<(Stub, Record)> {
        let finish = |(stub, sum, timings): (Stub, Record, Option<TimingSum>)| {
            (stub, Record { timings: timings.map(|sum| sum.timings().clone()), ..sum })
        };
        self.0.into_iter().map(finish).collect()
    }
}
