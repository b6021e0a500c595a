//! LLVM's sample profiles, and their sum as `llvm-profdata merge --sample` computes it.

mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::warnings::Warnings;

pub use read::is_function_header;

#[derive(Default)]
pub struct Profile {
    style: Option<Style>,
    functions: BTreeMap<Context, Samples>,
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
struct Location {
    line: u32,
    discriminator: u32,
}

#[derive(Default)]
struct Samples {
    total: u64,
    head: u64,
    checksum: u64,
    attributes: Option<u32>,
    lines: BTreeMap<Location, Line>,
    inlined: BTreeMap<(Location, String), Samples>,
}

#[derive(Default)]
struct Line {
    count: u64,
    targets: BTreeMap<String, u64>,
}

impl Profile {
    /// Every function that the profile names, as a caller, a call target or an inlined callee too.
    pub fn functions(&self) -> BTreeSet<&str> {
        let mut names: BTreeSet<_> = self.functions.keys().flatten().map(|(name, _)| name.as_str()).collect();
        let mut pending: Vec<_> = self.functions.values().collect();
        while let Some(samples) = pending.pop() {
            names.extend(samples.lines.values().flat_map(|line| line.targets.keys()).map(String::as_str));
            names.extend(samples.inlined.keys().map(|(_, name)| name.as_str()));
            pending.extend(samples.inlined.values());
        }
        names
    }
}

impl Samples {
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
        for (target, count) in targets {
            adder.add(self.targets.entry(target).or_default(), count);
        }
    }
}
