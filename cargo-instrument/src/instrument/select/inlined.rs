//! Selection by source function, for `lines`: finds the functions of the artifact that hold selected code, and labels
//! that code wherever it was inlined.

use std::borrow::Cow;

use index_vec::IndexVec;

use super::decision::Decision;
use crate::model::function::FunctionId;
use crate::model::names;
use crate::model::names::polls::Poll;
use crate::model::source::{Instance, InstanceId, Source, SourceFunctionId};

/// The source, cut down to the selection.
pub struct SelectedSource {
    pub source: Source,
    /// What took each source function that is selected.
    pub selected_by: IndexVec<SourceFunctionId, Option<String>>,
}

/// The name that patterns know an instance by. It is the one that its function would have, had it not been inlined.
pub(super) fn name(instance: &Instance) -> Cow<'_, str> {
    if names::is_legacy_rust(&instance.symbol) || Poll::of_source_name(&instance.name).is_some() {
        names::demangle(&instance.symbol).into()
    } else {
        (&instance.name).into()
    }
}

/// `own` has the decision for each of the functions, and `instances` that for each instance.
///
/// A function that is not taken itself is taken as a host if `may_host` and if selected code is inlined into it.
/// Returns the positions of those hosts.
pub(super) fn take_hosts<'a>(
    source: &Source,
    own: &mut [Decision<'a>],
    instances: &mut [Decision<'a>],
    may_host: impl Fn(&Decision) -> bool,
) -> Vec<usize> {
    let hosts = || source.copies.raw.chunk_by(|one, next| one.host == next.host).zip(0_usize..);
    // An alias, an export or BOLT's `name/2` names a function of the artifact, and through it the source function.
    for (copies, position) in hosts() {
        if let Some(taken @ Decision::Taken { .. }) = own.get(position)
            && !copies[0].shared
        {
            instances[copies[0].instance.index()] = taken.clone();
        }
    }
    let mut taken = Vec::new();
    for (copies, position) in hosts() {
        let selected = copies.iter().find_map(|copy| match instances[copy.instance.index()] {
            Decision::Taken { label, .. } => Some((copy.instance, label)),
            _ => None,
        });
        if let Some((instance, label)) = selected.filter(|_| may_host(&own[position])) {
            own[position] =
                Decision::Taken { label, by: format!("holds code of `{}`", name(&source.instances[instance])) };
            taken.push(position);
        }
    }
    taken
}

/// A decision to take an instance, which no longer borrows from the source.
pub(super) struct Taken {
    label: String,
    by: String,
}

impl Taken {
    pub fn all(decisions: &mut [Decision]) -> IndexVec<InstanceId, Option<Self>> {
        let taken = |decision: &mut Decision| match decision {
            Decision::Taken { label, by } => Some(Self { label: (*label).to_owned(), by: std::mem::take(by) }),
            _ => None,
        };
        decisions.iter_mut().map(taken).collect()
    }
}

/// The whole source, and what the selection takes of it.
pub struct LabelledSource {
    pub(super) source: Source,
    pub(super) taken: IndexVec<InstanceId, Option<Taken>>,
    pub(super) hosts: foldhash::HashSet<FunctionId>,
}

impl LabelledSource {
    /// This takes a while, and the rewriter need not wait for it.
    pub fn cut_down(self) -> SelectedSource {
        let Self { source, taken, hosts } = self;
        let labels = taken.iter().map(|taken| Some(taken.as_ref()?.label.as_str())).collect();
        let (source, old_ids) = source.select(&labels, |host| hosts.contains(&host));
        let mut selected_by: IndexVec<SourceFunctionId, _> = vec![None; source.functions.len()].into();
        for (instance, &old) in source.instances.iter().zip(&old_ids) {
            if let slot @ None = &mut selected_by[instance.function] {
                *slot = taken[old].as_ref().map(|taken| taken.by.clone());
            }
        }
        SelectedSource { source, selected_by }
    }
}
