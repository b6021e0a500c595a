//! LLVM's instrumentation profiles, and their sum as `llvm-profdata merge` computes it.

mod read;
mod write;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, Result, bail, ensure};

use super::name_hash;
use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::warnings::Warnings;

/// As a function's first counter, these two stand for no count: they mark it as hot or warm.
const HOT: u64 = u64::MAX;
const WARM: u64 = u64::MAX - 1;
const MAX_COUNT: u64 = u64::MAX - 2;
/// The binary format stores the number of a site's values in one byte.
const MAX_SITE_VALUES: usize = 255;
/// The size of llvm-profdata's reservoir of temporal traces.
const MAX_TRACES: usize = 100;

/// The kinds of profiled value, by their number in the format.
const VALUE_KINDS: [&str; 3] = ["IPVK_IndirectCallTarget", "IPVK_MemOPSize", "IPVK_VTableTarget"];
const SIZE_KIND: usize = 1;
const UNKNOWN_TARGET: &str = "** External Symbol **";

/// The header's flags that merging only passes on, each with the comment that LLVM writes above it.
const OPTIONS: [(&str, &str); 3] = [
    ("entry_first", "Always instrument the function entry block"),
    ("instrument_loop_entries", "Always instrument the loop entry blocks"),
    ("single_byte_coverage", "Instrument block coverage"),
];

#[derive(Default)]
pub struct Profile {
    level: Option<Level>,
    options: [bool; OPTIONS.len()],
    temporal: Option<Temporal>,
    /// By name and control-flow hash.
    records: BTreeMap<(String, u64), Record>,
}

/// Where the compiler put the counters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    FrontEnd,
    Ir,
    ContextSensitiveIr,
}

/// Orders in which functions first ran.
#[derive(Default)]
struct Temporal {
    /// How many traces `traces` were chosen from.
    seen: u64,
    /// Each with its weight.
    traces: Vec<(u64, Vec<String>)>,
}

#[derive(Default)]
struct Record {
    counters: Vec<u64>,
    bitmap: Vec<u8>,
    /// For each kind of value, for each site in the function, the values seen there.
    sites: [Vec<Vec<Value>>; VALUE_KINDS.len()],
}

struct Value {
    /// A size, the hash of a target's name, or 0 for an unknown target.
    key: u64,
    target: Option<String>,
    renamed: bool,
    count: u64,
}

impl Profile {
    /// Each function's name and control-flow hash.
    pub fn functions(&self) -> impl Iterator<Item = (&str, u64)> {
        self.records.keys().map(|(name, hash)| (name.as_str(), *hash))
    }

    /// Drops the functions that never ran.
    pub fn make_sparse(&mut self) {
        let ran = |record: &Record| record.counters.iter().any(|&n| n > 0) || record.bitmap.iter().any(|&n| n > 0);
        let kept: std::collections::HashSet<String> =
            self.records.iter().filter(|(_, record)| ran(record)).map(|((name, _), _)| name.clone()).collect();
        self.records.retain(|(name, _), _| kept.contains(name));
    }

    fn add_level(&mut self, level: Level) -> Result<()> {
        ensure!(
            self.level.is_none_or(|known| (known == Level::FrontEnd) == (level == Level::FrontEnd)),
            "a profile from clang's front end cannot be merged with an IR-level one"
        );
        self.level = self.level.max(Some(level));
        Ok(())
    }

    fn add_record(&mut self, key: (String, u64), record: Record, weight: u64, warnings: &mut Warnings) -> Result<()> {
        let mut adder = Adder::new(weight);
        let mut entry = match self.records.entry(key) {
            Entry::Vacant(entry) => entry.insert_entry(record.scaled(weight, &mut adder)),
            Entry::Occupied(mut entry) => {
                let whole = entry.get_mut().add(record, &mut adder);
                let (name, hash) = entry.key();
                if !whole.with_context(|| format!("`{name}` (hash {hash}) cannot be added to its earlier record"))? {
                    warnings.add("has bitmaps or value sites of different lengths; the first were kept", name);
                }
                entry
            }
        };
        for site in entry.get_mut().sites.iter_mut().flatten() {
            site.sort_by_key(|value| std::cmp::Reverse(value.count));
            site.truncate(MAX_SITE_VALUES);
        }
        if adder.saturated {
            warnings.saturated(&entry.key().0);
        }
        Ok(())
    }
}

impl Record {
    fn scaled(mut self, weight: u64, adder: &mut Adder) -> Self {
        if weight > 1 {
            self.counters.iter_mut().for_each(|count| *count = adder.add_up_to(MAX_COUNT, 0, *count));
            for value in self.sites.iter_mut().flatten().flatten() {
                value.count = adder.add_up_to(u64::MAX, 0, value.count);
            }
        }
        self
    }

    /// Returns whether the bitmap and the value sites could be added too.
    fn add(&mut self, other: Self, adder: &mut Adder) -> Result<bool> {
        let (known, found) = (self.counters.len(), other.counters.len());
        ensure!(known == found, "counter count mismatch: it has {found} counters here and had {known} before");
        match (self.counters[0], other.counters[0]) {
            (known @ (HOT | WARM), found @ (HOT | WARM)) => {
                self.counters[0] = known.max(found);
                return Ok(true);
            }
            (HOT | WARM, _) | (_, HOT | WARM) => bail!("one has counts, and the other only a mark of hot or warm"),
            _ => {}
        }
        for (sum, count) in self.counters.iter_mut().zip(other.counters) {
            *sum = adder.add_up_to(MAX_COUNT, *sum, count);
        }
        if self.bitmap.len() != other.bitmap.len() {
            return Ok(false);
        }
        self.bitmap.iter_mut().zip(other.bitmap).for_each(|(sum, bits)| *sum |= bits);
        let mut whole = true;
        for (sums, sites) in self.sites.iter_mut().zip(other.sites) {
            if sums.len() == sites.len() {
                sums.iter_mut().zip(sites).for_each(|(sum, site)| add_site(sum, site, adder));
            } else {
                whole = false;
            }
        }
        Ok(whole)
    }
}

/// Leaves the values in the order of their keys, which is how LLVM breaks ties between equal counts. Unknown targets
/// share a key, and pair off in order.
fn add_site(sum: &mut Vec<Value>, mut site: Vec<Value>, adder: &mut Adder) {
    sum.sort_by_key(|value| value.key);
    site.sort_by_key(|value| value.key);
    let mut known = std::mem::take(sum).into_iter().peekable();
    for mut value in site {
        sum.extend(std::iter::from_fn(|| known.next_if(|known| known.key < value.key)));
        // llvm-profdata does not weigh a value that is new to a site, and our sums are to equal its.
        if let Some(same) = known.next_if(|known| known.key == value.key) {
            value.renamed |= same.renamed;
            value.count = adder.add_up_to(u64::MAX, same.count, value.count);
        }
        sum.push(value);
    }
    sum.extend(known);
}

impl Value {
    fn target(name: &str, new_name: Option<&str>, count: u64) -> Self {
        let target = (name != UNKNOWN_TARGET).then(|| new_name.unwrap_or(name).to_owned());
        Self { key: target.as_deref().map_or(0, name_hash), target, renamed: new_name.is_some(), count }
    }
}
