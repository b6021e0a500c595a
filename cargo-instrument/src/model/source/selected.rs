//! Cuts a [`Source`] down to what a selection needs, which is what a profile stores.

use std::hash::Hash;

use index_vec::{Idx, IndexVec, index_vec};
use indexmap::IndexSet;
use rayon::prelude::*;

use super::{
    CodeCopy, CopyId, InlinedCall, Instance, InstanceId, Line, Source, SourceFunction, SourceFunctionId, Span,
};
use crate::model::function::FunctionId;
use crate::model::names::generics;
use crate::model::names::path::Impl;

/// Gives new ids in order of first use.
struct Renumbering<K>(IndexSet<K, foldhash::fast::RandomState>);

impl<K: Hash + Eq> Renumbering<K> {
    fn new() -> Self {
        Self(IndexSet::default())
    }

    fn id<I: Idx>(&mut self, old: K) -> I {
        I::from_usize(self.0.insert_full(old).0)
    }
}

impl Source {
    /// Keeps all that is in the instrumented hosts, and names and labels the source functions. Instances of one function
    /// that have different labels become different functions. Also returns the old id of each instance.
    pub fn select(
        mut self,
        labels: &IndexVec<InstanceId, Option<&str>>,
        is_instrumented: impl Fn(FunctionId) -> bool,
    ) -> (Self, IndexVec<InstanceId, InstanceId>) {
        let (kept, without_code) = self.needed(labels, &is_instrumented);
        let (mut files, mut functions, mut instances) = (Renumbering::new(), Renumbering::new(), Renumbering::new());
        let mut line = |line: Option<Line>| line.map(|line| Line { file: files.id(line.file), ..line });

        self.spans.retain(|span| is_instrumented(self.copies[span.copy].host));
        let mut new_ids = IndexVec::<CopyId, CopyId>::with_capacity(self.copies.len());
        let (mut copies, mut next) = (self.copies, CopyId::new(0));
        copies.raw.retain_mut(|copy| {
            let is_kept = kept[new_ids.push(next)];
            if is_kept {
                let call = copy.call.map(|it| InlinedCall { caller: new_ids[it.caller], line: line(it.line), ..it });
                (*copy, next) = (CodeCopy { instance: instances.id(copy.instance), call, ..*copy }, next + 1);
            }
            is_kept
        });
        copies.shrink_to_fit();
        let mut spans = self.spans;
        spans.iter_mut().for_each(|span| *span = Span { copy: new_ids[span.copy], line: line(span.line), ..*span });
        spans.shrink_to_fit();

        instances.0.extend(without_code);
        let old_ids: IndexVec<InstanceId, InstanceId> = instances.0.into_iter().collect();
        let instances = old_ids.iter().map(|&old| {
            let Instance { function, name, symbol } = &mut self.instances[old];
            let function = functions.id((*function, labels[old]));
            Instance { function, name: std::mem::take(name), symbol: std::mem::take(symbol) }
        });
        let instances: IndexVec<InstanceId, _> = instances.collect();
        let functions = functions.0.into_iter().map(|(old, label)| {
            let declared = line(self.functions[old].declared);
            SourceFunction { name: String::new(), declared, label: label.map(str::to_owned) }
        });
        let functions = functions.collect();
        let files = files.0.into_iter().map(|old| self.files[old].clone()).collect();
        let mut selected = Self { root: self.root, files, functions, instances, copies, spans };
        selected.name_functions();
        (selected, old_ids)
    }

    /// Gives each source function the name that its instances have in common.
    pub fn name_functions(&mut self) {
        let mut names: IndexVec<SourceFunctionId, Vec<&str>> = index_vec![Vec::new(); self.functions.len()];
        self.instances.iter().for_each(|instance| names[instance.function].push(&instance.name));
        let functions = self.functions.raw.par_iter_mut().zip(names.raw).filter(|(_, names)| !names.is_empty());
        functions.for_each(|(function, names)| function.name = common_name(&names));
    }

    /// Which copies to keep, and the selected instances that have none.
    ///
    /// A selected function keeps its copies in hosts that are not instrumented, since it may have run there. If it has
    /// no other copies, the selection has in effect left it out.
    fn needed(
        &self,
        labels: &IndexVec<InstanceId, Option<&str>>,
        is_instrumented: &impl Fn(FunctionId) -> bool,
    ) -> (IndexVec<CopyId, bool>, Vec<InstanceId>) {
        let mut has_copy: IndexVec<SourceFunctionId, _> = index_vec![false; self.functions.len()];
        let mut is_counted = has_copy.clone();
        for (id, copy) in self.copies.iter_enumerated() {
            has_copy[self.function_of(id)] = true;
            is_counted[self.function_of(id)] |= is_instrumented(copy.host) && labels[copy.instance].is_some();
        }
        let mut kept: IndexVec<CopyId, _> = index_vec![false; self.copies.len()];
        for (id, copy) in self.copies.iter_enumerated().rev() {
            kept[id] |=
                is_instrumented(copy.host) || labels[copy.instance].is_some() && is_counted[self.function_of(id)];
            if let Some(call) = copy.call {
                kept[call.caller] |= kept[id];
            }
        }
        let instances = self.instances.iter_enumerated();
        let without_code = instances.filter(|(id, instance)| labels[*id].is_some() && !has_copy[instance.function]);
        (kept, without_code.map(|(id, _)| id).collect())
    }
}

fn common_name(instances: &[&str]) -> String {
    let name = generics::fold(instances[0]);
    match Impl::of(&name) {
        // v0 spells a method `<Type>::method`, where legacy mangling and the source have no brackets.
        Some(Impl { module: None, for_type, of_trait: None, rest }) if !for_type.contains([' ', '[', '*']) => {
            [for_type, rest].concat()
        }
        // A trait's default method, or that of an `impl` for any type, has instances for unrelated types.
        Some(Impl { module: None, of_trait: Some(of_trait), rest, .. })
            if instances[1..].iter().any(|other| generics::fold(other) != name) =>
        {
            [of_trait, rest].concat()
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn instances_give_their_function_the_name_that_they_share() {
        let cases: [(&[&str], &str); 7] = [
            (&["game::twice<u8>", "game::twice<u16>"], "game::twice"),
            (&["game::Grid<T>::get<u8>"], "game::Grid::get"),
            (&["<game::Grid<u8>>::get", "<game::Grid<u16>>::get"], "game::Grid::get"),
            (&["<game::Grid<u8> as game::Show>::show"], "<game::Grid as game::Show>::show"),
            (&["<u8 as game::Show>::print", "<game::Body as game::Show>::print"], "game::Show::print"),
            (&["int geo::max<int>(int, int)", "float geo::max<float>(float, float)"], "geo::max"),
            (&["geo::area(int)"], "geo::area(int)"),
        ];
        for (instances, expected) in cases {
            assert_eq!(super::common_name(instances), expected);
        }
    }
}
