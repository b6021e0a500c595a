//! What is known of the time of some functions, and how surely.

use std::fmt::{self, Display};

use super::text::duration;
use crate::model::timings::Histogram;

/// The lengths of a call that reports give: a name, and the percentage of the calls that take no longer.
pub const PERCENTILES: [(&str, u64); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];

/// A length of fewer steps of the clock than this may be off by more than 5%.
const FINE_STEPS: u64 = 20;

/// A figure for each of [`PERCENTILES`], unless nothing is known of it.
pub type Percentiles = [Option<Figure>; PERCENTILES.len()];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figure {
    pub ns: u64,
    pub mark: Mark,
}

/// How a figure relates to the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    #[default]
    Measured,
    Estimate,
    AtLeast,
    AtMost,
}

/// What the profiles say of a function's time. Unlike the total time, it adds up over functions.
#[derive(Clone, Copy, Default)]
pub struct Time {
    /// The calls that the times stand for.
    pub calls: u64,
    /// Those of them that were timed. If they are fewer, the times are scaled up from these.
    pub timed_calls: u64,
    /// The time with the function innermost.
    pub self_ns: u64,
    /// Whether some call went on for longer than was seen.
    pub lost_end: bool,
    /// Whether the time of its callees is uncertain, and so what they leave for its own code.
    pub callees_estimated: bool,
}

/// What limits the percentiles of every function.
#[derive(Clone, Copy)]
pub struct Precision {
    /// The step of the clock, or 0 if it is too fine to matter.
    pub resolution_ns: u64,
    pub missing: Missing,
}

/// What is known of the calls that were counted and not recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// They came before or after the others, and may well be like them.
    Alike,
    /// Each took less than this many nanoseconds.
    Shorter(u64),
    /// Some were left out for being short, and some for another reason.
    Unknown,
}

impl Figure {
    /// The figure for a format without marks, where a mere ceiling is unknown.
    pub fn known(self) -> Option<u64> {
        (self.mark != Mark::AtMost).then_some(self.ns)
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.mark.sign(), duration(self.ns))
    }
}

impl Mark {
    pub fn new(is_partial: bool, is_estimated: bool) -> Self {
        match (is_partial, is_estimated) {
            (true, _) => Self::AtLeast,
            (_, true) => Self::Estimate,
            _ => Self::Measured,
        }
    }

    pub fn sign(self) -> &'static str {
        match self {
            Self::Measured => "",
            Self::Estimate => "~",
            Self::AtLeast => "≥",
            Self::AtMost => "≤",
        }
    }

    pub fn on(self, ns: u64) -> Figure {
        Figure { ns, mark: self }
    }
}

impl Time {
    pub fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.timed_calls = self.timed_calls.saturating_add(other.timed_calls);
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.lost_end |= other.lost_end;
        self.callees_estimated |= other.callees_estimated;
    }

    pub fn is_estimated(self) -> bool {
        self.timed_calls < self.calls
    }
}

impl Precision {
    /// `lengths` are those of the recorded calls that have ended, and `calls` is the count of all.
    pub fn percentiles(self, lengths: &Histogram, time: Time, calls: u64) -> Percentiles {
        let missing = calls.saturating_sub(time.calls);
        let (short, min_ns) = match self.missing {
            Missing::Shorter(min_ns) => (missing, min_ns),
            Missing::Alike | Missing::Unknown => (0, 0),
        };
        let is_sample = missing > short || time.is_estimated() || time.lost_end;
        let ranked = lengths.calls().saturating_add(short);
        PERCENTILES.map(|(_, percent)| {
            let rank = (u128::from(ranked) * u128::from(percent)).div_ceil(100) as u64;
            if rank <= short {
                return (rank > 0).then_some(Mark::AtMost.on(min_ns));
            }
            let ns = lengths.at_rank(rank - short)?;
            let figure = match (percent, lengths.max_ns) {
                (100, Some(_)) => Mark::new(is_sample, false).on(ns),
                (100, None) if is_sample => return None,
                (100, None) => Mark::AtMost.on(lengths.ceiling_ns()?),
                _ if missing > 0 && self.missing == Missing::Unknown => return None,
                _ => Mark::new(false, is_sample).on(ns),
            };
            Some(self.coarsened(figure))
        })
    }

    fn coarsened(self, figure: Figure) -> Figure {
        match figure.mark {
            Mark::AtMost => Mark::AtMost.on(figure.ns.saturating_add(self.resolution_ns)),
            Mark::Measured | Mark::Estimate if figure.ns < self.resolution_ns / 2 => {
                Mark::AtMost.on(self.resolution_ns)
            }
            Mark::Measured if figure.ns / FINE_STEPS < self.resolution_ns => Mark::Estimate.on(figure.ns),
            _ => figure,
        }
    }
}
