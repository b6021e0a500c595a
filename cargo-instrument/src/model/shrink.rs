//! The terms of `shrink`: what is done with unused code, and what becomes of each function.

use serde::{Deserialize, Serialize};

use crate::model::function::WasmIndex;

/// What is done with the functions that never ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unused {
    /// Move them to a file that is loaded later
    #[default]
    Defer,
    /// Remove them, so that a call to one traps
    Trap,
}

/// The unit of code that is moved or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// Each function that never ran
    #[default]
    Function,
    /// Only whole labels of which nothing ran
    Label,
}

/// Why a function stays in the first download, or leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Ran,
    /// It matches a pattern of `keep`.
    Keep,
    /// It never ran, but a function that matches `keep` calls it.
    CalledByKept,
    /// A profile has no count for it.
    Unknown,
    /// A profile of another build has no function that it can be paired with.
    Unpaired,
    /// It never ran, but something else in its label did, or may have.
    LabelInUse,
    /// It never ran, but it uses a data or element segment, which no other module can.
    UsesSegment,
    NeverRan,
    /// Only removed functions lead to it.
    Unreachable,
}

impl Reason {
    pub fn stays(self) -> bool {
        !matches!(self, Self::NeverRan | Self::Unreachable)
    }
}

/// Where a function's body is in one of the files that `shrink` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    /// 0 for the first download, and from 1 for the rest files.
    pub file: usize,
    pub index: WasmIndex,
    /// The file offset, just past the size field.
    pub offset: u64,
    pub size: u64,
}

/// What became of a function.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fate {
    pub reason: Reason,
    /// Its code, unless it is removed.
    pub after: Option<Body>,
    /// What stands for it in the first download, if it left and something there refers to it.
    pub stub: Option<Body>,
}
