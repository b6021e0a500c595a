//! What the counts of one artifact's basic blocks say of the copies of source functions in it, and of their lines.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};

use crate::analyse::report::totals::{Count, Share, Status, greater, sum};
use crate::formats::profile::Record;
use crate::formats::profile::catalog::{Catalog, Coverage};
use crate::model::blocks::{Block, CounterId};
use crate::model::flow::ControlFlow;
use crate::model::function::FunctionId;
use crate::model::source::{CopyId, Line, Source, SourceFunctionId};

/// The sum of the records that share a catalog.
pub struct BlockCounts {
    pub catalog: Arc<Catalog>,
    counters: IndexVec<CounterId, Count>,
    /// Whether they start in the middle of the runs.
    is_window: bool,
}

/// What is known of one copy of a source function.
#[derive(Clone, Copy)]
pub struct CopyCounts {
    pub calls: Count,
    pub estimated: bool,
    /// Why its calls are unknown, if they are.
    pub doubt: Doubt,
    /// Its own bytes, and those of the unselected functions that were inlined into it.
    pub bytes: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NoCode,
    Uncounted,
    Merged,
}

/// What the blocks say of the source.
pub struct Findings {
    pub copies: IndexVec<CopyId, CopyCounts>,
    /// For each selected copy, the count of each of its lines.
    pub lines: HashMap<(CopyId, Line), Count>,
    /// The conditional branches of selected copies, with how often each was taken and not taken.
    pub branches: Vec<(Line, [u64; 2])>,
}

/// The counts of all the blocks that hold code of a copy, or of what was inlined into it.
#[derive(Clone, Copy)]
struct Extremes {
    most: Count,
    least_above_zero: u64,
}

impl Doubt {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoCode => "the compiler left no instruction of a copy of it",
            Self::Uncounted => "some of its code could not be counted",
            Self::Merged => "it shares its code with an identical function",
        }
    }
}

impl Extremes {
    fn of(count: Count) -> Self {
        Self { most: count, least_above_zero: count.filter(|&count| count > 0).unwrap_or(u64::MAX) }
    }

    fn add_to(self, slot: &mut Option<Self>) {
        *slot = Some(slot.map_or(self, |other| Self {
            most: greater(self.most, other.most),
            least_above_zero: self.least_above_zero.min(other.least_above_zero),
        }));
    }
}

impl BlockCounts {
    /// `None` unless the catalog has blocks.
    pub fn new(catalog: &Arc<Catalog>) -> Option<Self> {
        let counters = index_vec![Some(0); catalog.coverage.as_ref()?.blocks.counters as usize];
        Some(Self { catalog: Arc::clone(catalog), counters, is_window: false })
    }

    pub fn add(&mut self, record: &Record) {
        for (id, count) in self.counters.iter_mut_enumerated() {
            *count = sum(*count, record.count(id));
        }
    }

    /// Leaves what came after an earlier state of the same counters.
    pub fn subtract(&mut self, earlier: &Self) {
        self.is_window = true;
        for (count, before) in self.counters.iter_mut().zip(&earlier.counters) {
            *count = count.zip(*before).map(|(count, before)| count.saturating_sub(before));
        }
    }

    fn coverage(&self) -> &Coverage {
        self.catalog.coverage.as_ref().expect("the catalog was checked for blocks")
    }

    pub fn blocks(&self) -> &[Block] {
        &self.coverage().blocks.list
    }

    pub fn blocks_of(&self, function: FunctionId) -> &[Block] {
        let from = &self.blocks()[self.blocks().partition_point(|block| block.function < function)..];
        &from[..from.partition_point(|block| block.function == function)]
    }

    pub fn flows(&self) -> &[ControlFlow] {
        &self.coverage().blocks.flows
    }

    pub fn flow_of(&self, function: FunctionId) -> Option<&ControlFlow> {
        self.flows().binary_search_by_key(&function, |flow| flow.function).ok().map(|index| &self.flows()[index])
    }

    /// Of each function in the catalog.
    pub fn calls(&self) -> HashMap<FunctionId, Count> {
        let functions = self.catalog.functions.iter().zip(&self.counters);
        functions.map(|(function, &calls)| (function.id, calls.filter(|_| function.skipped.is_none()))).collect()
    }

    pub fn source(&self) -> &Source {
        &self.coverage().source
    }

    pub fn count(&self, block: &Block) -> Count {
        self.counters[block.counter?]
    }

    /// How often the conditional branch that ends a block was taken, and how often not.
    pub fn ways(&self, block: &Block) -> Option<[u64; 2]> {
        let branch = block.branch?;
        let rest = |other: CounterId| Some(self.count(block)?.saturating_sub(self.counters[other]?));
        match (branch.taken, branch.not_taken) {
            (Some(taken), Some(not_taken)) => Some([self.counters[taken]?, self.counters[not_taken]?]),
            (Some(taken), None) => Some([self.counters[taken]?, rest(taken)?]),
            (None, Some(not_taken)) => Some([rest(not_taken)?, self.counters[not_taken]?]),
            (None, None) => (self.count(block)? == 0).then_some([0, 0]),
        }
    }

    /// The bytes of each function of the artifact.
    pub fn bytes(&self) -> HashMap<FunctionId, Share> {
        let share = |block: &Block| Share::of(Status::of(self.count(block)), block.size.into());
        let functions = self.blocks().chunk_by(|one, next| one.function == next.function);
        functions
            .map(|blocks| (blocks[0].function, blocks.iter().map(share).fold(Share::default(), Share::plus)))
            .collect()
    }

    pub fn findings(&self) -> Findings {
        let found = self.findings_given(&self.merged(&HashSet::default()));
        let orphans = self.orphaned_closures(&found);
        if orphans.is_empty() { found } else { self.findings_given(&self.merged(&orphans)) }
    }

    /// The closures whose code ran although the function that makes them did not. LLVM merges identical closures before
    /// it inlines them, and then DWARF names only the one that it kept.
    fn orphaned_closures(&self, found: &Findings) -> HashSet<SourceFunctionId> {
        let source = self.source();
        let (mut ran, mut statuses) = (HashSet::default(), HashMap::<&str, Status>::default());
        for (copy, counts) in found.copies.iter_enumerated() {
            let (function, status) = (source.function_of(copy), Status::of(counts.calls));
            ran.extend((status == Status::Ran).then_some(function));
            let known = statuses.entry(&source.functions[function].name).or_default();
            *known = status.max(*known);
        }
        ran.retain(|&function| {
            let closure =
                source.functions[function].name.rsplit_once("::").filter(|(_, last)| last.contains("{closure"));
            closure.and_then(|(maker, _)| statuses.get(maker)).is_some_and(|&maker| maker != Status::Ran)
        });
        ran
    }

    fn findings_given(&self, merged: &IndexVec<CopyId, bool>) -> Findings {
        let source = self.source();
        let owners = source.owners();
        let is_selected = |copy: CopyId| owners[copy] == Some(copy);
        let blank = CopyCounts { calls: None, estimated: false, doubt: Doubt::NoCode, bytes: Share::default() };
        let mut found =
            Findings { copies: index_vec![blank; owners.len()], lines: HashMap::default(), branches: Vec::new() };
        let mut extremes: IndexVec<CopyId, Option<Extremes>> = index_vec![None; owners.len()];
        for block in self.blocks() {
            let (host, mut last) = (source.own_copy(block.function), None);
            for span in source.spans_in(block) {
                let count = self.count(block);
                if let Some(owner) = owners[span.copy] {
                    let bytes = &mut found.copies[owner].bytes;
                    *bytes = bytes.plus(Share::of(Status::of(count), span.size.into()));
                }
                // Code with no line was made or moved by the optimiser, which leaves it in any inlined copy nearby.
                let copy = span.line.map(|_| span.copy).or(host).unwrap_or(span.copy);
                // Merged code that ran may have run for another function.
                let count = count.filter(|&count| count == 0 || !merged[copy]);
                Extremes::of(count).add_to(&mut extremes[copy]);
                last = span.line.filter(|_| is_selected(span.copy));
                if let Some(line) = last {
                    found.add_line(span.copy, line, count);
                }
                last = last.filter(|_| count.is_some());
            }
            found.branches.extend(last.zip(self.ways(block)));
        }
        for (id, copy) in source.copies.iter_enumerated().rev() {
            if let (Some(call), Some(inner)) = (copy.call, extremes[id]) {
                inner.add_to(&mut extremes[call.caller]);
            }
        }
        self.count_calls(&mut found.copies, &extremes, merged);
        // A function's first line, and a line into which it was inlined, ran as often as it was called.
        for (id, copy) in source.copies.iter_enumerated().filter(|&(id, _)| extremes[id].is_some()) {
            if let Some(line) = source.functions[source.function_of(id)].declared.filter(|_| is_selected(id)) {
                found.add_line(id, line, found.copies[id].calls);
            }
            if let Some((caller, line)) = copy.call.and_then(|call| Some((call.caller, call.line?)))
                && is_selected(caller)
            {
                found.add_line(caller, line, found.copies[id].calls);
            }
        }
        found
    }

    /// Whether each copy is in code that several source functions share.
    fn merged(&self, orphans: &HashSet<SourceFunctionId>) -> IndexVec<CopyId, bool> {
        let mut merged = IndexVec::new();
        for (id, copy) in self.source().copies.iter_enumerated() {
            let is_shared = copy.shared || orphans.contains(&self.source().function_of(id));
            merged.push(is_shared || copy.call.is_some_and(|call| merged[call.caller]));
        }
        merged
    }

    fn count_calls(
        &self,
        copies: &mut IndexVec<CopyId, CopyCounts>,
        extremes: &IndexVec<CopyId, Option<Extremes>>,
        merged: &IndexVec<CopyId, bool>,
    ) {
        let (source, entries) = (self.source(), self.calls());
        for (id, copy) in source.copies.iter_enumerated() {
            let (calls, estimated) = match (extremes[id], copy.call) {
                // With no code of its own, it is known not to have run only if the code around it did not.
                (None, call) => {
                    let around = call.map(|call| call.caller).or(source.own_copy(copy.host));
                    (around.and_then(|around| copies[around].calls).filter(|&calls| calls == 0), false)
                }
                (Some(Extremes { most: most @ (None | Some(0)), .. }), _) => (most, false),
                (Some(Extremes { least_above_zero, .. }), call) => {
                    let first = match call {
                        None => copy.entry.and_then(|_| *entries.get(&copy.host)?),
                        Some(_) => copy.entry.and_then(|entry| self.count(self.coverage().block_at(copy.host, entry)?)),
                    };
                    // In a window, code that ran without an entry is most likely one call that began earlier.
                    let otherwise = if self.is_window && first == Some(0) { 1 } else { least_above_zero };
                    // The optimiser may have made other ways into a copy than by its first instruction.
                    let first = first.filter(|&calls| calls > 0);
                    (first.or(Some(otherwise)), first.is_none() || call.is_some())
                }
            };
            let is_uncounted = extremes[id].is_some() || !entries.contains_key(&copy.host);
            let doubt = if merged[id] {
                Doubt::Merged
            } else if is_uncounted {
                Doubt::Uncounted
            } else {
                Doubt::NoCode
            };
            copies[id] = CopyCounts { calls, estimated, doubt, ..copies[id] };
        }
    }
}

impl Findings {
    /// A line ran as often as the most executed of its blocks.
    fn add_line(&mut self, copy: CopyId, line: Line, count: Count) {
        self.lines.entry((copy, line)).and_modify(|known| *known = greater(*known, count)).or_insert(count);
    }
}
