//! Profiles: what a run of an instrumented program recorded.

mod blocks;
pub mod catalog;
mod chunks;
mod find;
mod flow;
pub mod layout;
mod numbers;
mod post;
mod read;
mod record_bytes;
mod recorder;
mod sections;
mod source;
mod timings;
pub mod trace;
mod visits;
pub mod withheld;
mod write;

use std::sync::Arc;

use catalog::{Catalog, CatalogFunction};
pub use find::{Found, find, has_extension, walk};
use layout::Header;
pub use post::Visit;
pub use read::Reader;
pub use recorder::Recorder;
pub use sections::{PackedSource, version_of};
use trace::Trace;
use withheld::Stub;
pub use write::without_counters;

use crate::formats::llvm::counts::Adder;
use crate::model::blocks::CounterId;
use crate::model::timings::Timings;

/// The content of one `.iprof` file.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub records: Vec<Record>,
    /// The records whose catalog is not at hand. They have an empty one.
    pub nameless: Vec<(Stub, Record)>,
    /// For a sum that is to be written, the visits in it.
    pub visits: Vec<Visit>,
    /// What the user should know about the file, such as that it is cut short.
    pub warnings: Vec<String>,
}

/// What one instrumented module recorded.
#[derive(Clone, Debug)]
pub struct Record {
    /// Records that one [`Reader`] finds to have the same catalog share it, so [`Arc::ptr_eq`] is a quick test.
    pub catalog: Arc<Catalog>,
    /// The calls of each of the catalog's functions.
    pub calls: Vec<u64>,
    /// The counters after those of the calls.
    pub block_counts: Vec<u64>,
    /// Whether some of what ran was not counted, so that a count may be too low and a zero proves nothing.
    pub lacks_counts: bool,
    pub trace: Option<Trace>,
    /// What the `time` probe recorded.
    pub timings: Option<Timings>,
    /// What the probes of a trace or of timings add to one call, as the program measured it. 0 if it is unknown.
    pub probe_cost_ps: u64,
}

impl Record {
    pub fn of_calls(catalog: Arc<Catalog>, calls: Vec<u64>) -> Self {
        Self {
            catalog,
            calls,
            block_counts: Vec::new(),
            lacks_counts: false,
            trace: None,
            timings: None,
            probe_cost_ps: 0,
        }
    }

    /// Adds the counts of a record with the same counters, as if it had run `weight` times. Gives whether all fit.
    pub fn absorb_counts(&mut self, other: &Self, weight: u64) -> bool {
        self.lacks_counts |= other.lacks_counts;
        let mut adder = Adder::new(weight);
        let sums = self.calls.iter_mut().chain(&mut self.block_counts);
        sums.zip(other.calls.iter().chain(&other.block_counts)).for_each(|(sum, &count)| adder.add(sum, count));
        !adder.saturated
    }

    /// The value of a counter that the catalog names, unless it is a zero that proves nothing.
    pub fn count(&self, counter: CounterId) -> Option<u64> {
        let count =
            self.calls.get(counter.index()).or_else(|| self.block_counts.get(counter.index() - self.calls.len()));
        count.copied().filter(|&count| count > 0 || !self.lacks_counts)
    }

    /// Each function with its calls, which a skipped function lacks.
    pub fn functions(&self) -> impl Iterator<Item = (&CatalogFunction, Option<u64>)> {
        let counted = self.catalog.functions.iter().enumerate();
        counted.map(|(index, function)| (function, self.count(index.into()).filter(|_| function.skipped.is_none())))
    }
}

/// Whether a file that starts with these bytes is one of our profiles.
pub fn is_profile(start: &[u8]) -> bool {
    start.starts_with(&layout::MAGIC.to_le_bytes())
}

/// Whether it was one, before a program took it for text. The magic number's letters survive that, in any encoding.
pub fn is_converted(start: &[u8]) -> bool {
    let letters = start.iter().take(16).filter(|byte| byte.is_ascii_uppercase());
    !start.first().is_some_and(u8::is_ascii) && letters.take(5).eq(b"IPROF")
}

/// The whole little-endian numbers in `bytes`.
fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

impl Header {
    /// The fields, in the order in which they are stored.
    pub fn words(&self) -> [u64; size_of::<Self>() / 8] {
        zerocopy::transmute!(*self)
    }
}

/// The first `N` little-endian numbers in `bytes`. Those that are cut off are 0.
fn first_words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let mut words = words(bytes);
    std::array::from_fn(|_| words.next().unwrap_or(0))
}
