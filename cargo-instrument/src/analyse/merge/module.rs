//! The sum of one module's profiles over its builds, with a total for each function that any build has.

use std::collections::HashMap;
use std::sync::Arc;

use index_vec::IndexVec;

use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::Record;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::wasm::download::Download;
use crate::matching::{Member, MemberId, Program};
use crate::model::function::{FunctionId, Shape};
use crate::model::timings::TimingSum;

#[derive(Default)]
pub struct Module {
    pub program: Program,
    pub totals: IndexVec<MemberId, Total>,
    /// Functions are numbered as members. A module has only records with timings, or only records without.
    pub timings: Option<TimingSum>,
    pub probe_cost_ps: u64,
    /// Of the latest build.
    pub wasm: Option<Download>,
}

#[derive(Clone, Default)]
pub struct Total {
    pub calls: u64,
    /// Why some build has no count for it.
    pub skipped: Option<String>,
    inlined: bool,
}

impl Module {
    /// The member that each of the build's functions is, new ones included.
    pub fn admit(&mut self, build: Program, warnings: &mut Warnings) -> IndexVec<MemberId, MemberId> {
        let matching = self.program.pair(&build);
        for &member in &matching.ambiguous {
            let name = &self.program.members[member].function.name;
            warnings.add("is ambiguous between the builds, so each build's calls are kept apart", name);
        }
        let members = self.program.absorb(build, &matching.pairs);
        self.totals.resize(self.program.members.len(), Total::default());
        for &member in &members {
            let (total, function) = (&mut self.totals[member], &self.program.members[member].function);
            total.skipped = function.skipped.clone().or(total.skipped.take());
            total.inlined |= function.inlined;
        }
        members
    }

    /// The functions of the last build keep their ids. Those that it lacks are numbered after them.
    pub fn finish(self) -> Record {
        let (build, last) = self.program.latest_build().expect("a module is made for a build");
        let mut fresh = last.keys().max().map_or(0, |id| id.0.wrapping_add(1));
        let kept: HashMap<MemberId, FunctionId> = last.iter().map(|(&id, &member)| (member, id)).collect();
        let new_id = |member| {
            kept.get(&member).copied().unwrap_or_else(|| {
                fresh = fresh.wrapping_add(1);
                FunctionId(fresh.wrapping_sub(1))
            })
        };
        let ids: IndexVec<MemberId, FunctionId> = self.program.members.indices().map(new_id).collect();
        let describe = |((Member { function, callees }, total), &id): ((&Member, Total), &FunctionId)| {
            let callees = callees.iter().map(|&callee| ids[callee]).collect();
            let shape = function.shape.as_ref().map(|shape| Shape { hash: shape.hash, callees });
            // A function that some build could not count may have run there, so a sum of 0 proves nothing.
            let skipped = total.skipped.filter(|_| total.calls == 0);
            (CatalogFunction { id, shape, skipped, inlined: total.inlined, ..(**function).clone() }, total.calls)
        };
        let mut rows: Vec<_> = self.program.members.iter().zip(self.totals).zip(&ids).map(describe).collect();
        rows.sort_by_key(|(function, _)| function.id);
        let position = |member: usize| rows.partition_point(|(function, _)| function.id < ids[member]);
        let timings = self.timings.map(|of_members| {
            let mut sum = TimingSum::default();
            sum.add(of_members.timings(), 1, position);
            sum.into_timings()
        });
        let (mut build, mut wasm) = (build.clone(), self.wasm);
        if kept.len() < rows.len() {
            wasm = wasm.map(|wasm| Download { binaryen: None, ..wasm });
            // These are no longer the ids of any one build.
            let mut hasher = blake3::Hasher::new();
            hasher.update(build.as_bytes());
            for (function, _) in &rows {
                hasher.update(&function.id.0.to_le_bytes()).update(function.symbol.as_bytes());
            }
            build = hasher.finalize().to_hex().to_string();
        }
        let (functions, calls) = rows.into_iter().unzip();
        let module = self.program.name().to_owned();
        let catalog = Arc::new(Catalog { module, build, functions, wasm, coverage: None });
        Record { timings, probe_cost_ps: self.probe_cost_ps, ..Record::of_calls(catalog, calls) }
    }
}
