//! LLVM's sample profiles, and their sum as `llvm-profdata merge --sample` computes it.

mod binary;
mod build;
mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::llvm::{Encoding, name_hash};
use crate::formats::renames::Renames;
use crate::io::lines::Lines;

pub use binary::Extras;
pub use read::is_function_header;

#[derive(Default)]
pub struct Profile {
    style: Option<Style>,
    functions: BTreeMap<Context, Samples>,
    extras: Extras,
}

/// What all the functions of a profile must agree on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Style {
    /// Functions are keyed by their calling context.
    contexts: bool,
    /// Locations are pseudo-probes, and functions carry a checksum.
    probes: bool,
}

/// Callers, outermost first and each with the place of its call, and then the function itself.
type Context = Vec<(String, Location)>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    line: u32,
    discriminator: u32,
}

#[derive(Default)]
pub struct Samples {
    total: u64,
    head: u64,
    checksum: u64,
    attributes: Option<u32>,
    lines: BTreeMap<Location, Line>,
    inlined: BTreeMap<(Location, String), Samples>,
    /// For each virtual call, how often the object had each vtable.
    vtables: BTreeMap<Location, BTreeMap<String, u64>>,
}

#[derive(Default)]
struct Line {
    count: u64,
    targets: BTreeMap<String, u64>,
}

/// Put before a hash in text for llvm-profdata, whose parser takes an inlined callee that starts with a digit for a count.
const HASH_PREFIX: &str = "_";

/// A name as the text of an MD5 profile spells it.
fn hashed(name: &str) -> String {
    name.parse().unwrap_or_else(|_| name_hash(name)).to_string()
}

impl Profile {
    pub fn add(
        &mut self,
        lines: Lines,
        extras: &Extras,
        weight: u64,
        renames: &Renames,
        warnings: &mut Warnings,
    ) -> Result<()> {
        self.extras.add(extras, renames);
        let by_hash = extras.md5.then(|| renames.respelled(hashed));
        self.add_text(lines, weight, by_hash.as_ref().unwrap_or(renames), warnings)
    }

    /// Readies the sum to be written. If any input has hashes for names, the others' names are hashed to join them.
    pub fn finish(&mut self, encoding: Encoding, warnings: &mut Warnings) {
        if encoding == Encoding::Text {
            warnings.general.extend(self.extras.lost_in_text());
        }
        if !self.extras.md5 {
            return;
        }
        let prefix = if encoding == Encoding::Binary { HASH_PREFIX } else { "" };
        let respell = |name: &str| format!("{prefix}{}", hashed(name));
        for (context, samples) in std::mem::take(&mut self.functions) {
            let name = context.last().map(|(name, _)| name.clone()).unwrap_or_default();
            let context = context.into_iter().map(|(name, location)| (respell(&name), location)).collect();
            let samples = samples.respelled(&respell, warnings);
            self.functions.entry(context).or_default().add(samples, &name, 1, warnings);
        }
    }

    fn all_samples(&self) -> Vec<&Samples> {
        let mut all: Vec<_> = self.functions.values().collect();
        let mut next = 0;
        while let Some(&samples) = all.get(next) {
            all.extend(samples.inlined.values());
            next += 1;
        }
        all
    }

    /// Every function that the profile names, as a caller, a call target or an inlined callee too.
    pub fn functions(&self) -> BTreeSet<&str> {
        let mut names: BTreeSet<_> = self.functions.keys().flatten().map(|(name, _)| name.as_str()).collect();
        for samples in self.all_samples() {
            names.extend(samples.lines.values().flat_map(|line| line.targets.keys()).map(String::as_str));
            names.extend(samples.inlined.keys().map(|(_, name)| name.as_str()));
        }
        names
    }
}

impl Samples {
    fn respelled(mut self, respell: &impl Fn(&str) -> String, warnings: &mut Warnings) -> Self {
        let tables = self.lines.values_mut().map(|line| &mut line.targets).chain(self.vtables.values_mut());
        for table in tables {
            let respelled = std::mem::take(table).into_iter().map(|(name, count)| (respell(&name), count));
            add_counts(table, respelled, &mut Adder::new(1));
        }
        for ((location, name), callee) in std::mem::take(&mut self.inlined) {
            let callee = callee.respelled(respell, warnings);
            self.inlined.entry((location, respell(&name))).or_default().add(callee, &name, 1, warnings);
        }
        self
    }

    fn add(&mut self, other: Self, name: &str, weight: u64, warnings: &mut Warnings) {
        if self.checksum != 0 && self.checksum != other.checksum {
            return warnings.add("has different checksums; only the samples under the first were kept", name);
        }
        self.checksum = other.checksum;
        self.attributes.get_or_insert(other.attributes.unwrap_or(0));
        let mut adder = Adder::new(weight);
        adder.add(&mut self.total, other.total);
        adder.add(&mut self.head, other.head);
        for (location, line) in other.lines {
            self.lines.entry(location).or_default().add(line.count, line.targets, &mut adder);
        }
        for (location, vtables) in other.vtables {
            add_counts(self.vtables.entry(location).or_default(), vtables, &mut adder);
        }
        for (site, callee) in other.inlined {
            let name = site.1.clone();
            self.inlined.entry(site).or_default().add(callee, &name, weight, warnings);
        }
        if adder.saturated {
            warnings.saturated(name);
        }
    }
}

impl Line {
    fn add(&mut self, count: u64, targets: impl IntoIterator<Item = (String, u64)>, adder: &mut Adder) {
        adder.add(&mut self.count, count);
        add_counts(&mut self.targets, targets, adder);
    }
}

fn add_counts(sum: &mut BTreeMap<String, u64>, counts: impl IntoIterator<Item = (String, u64)>, adder: &mut Adder) {
    for (name, count) in counts {
        adder.add(sum.entry(name).or_default(), count);
    }
}
