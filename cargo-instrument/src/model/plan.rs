//! The decision for every function: its label and probe, or the reason for none. `list`, both rewriters and every
//! map read this one plan.

use crate::model::function::Function;
use crate::model::probe::ProbeOptions;

pub const UNLABELED: &str = "unlabeled";

/// An index into [`Plan::labels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelId(pub u32);

#[derive(Clone, Debug)]
pub struct Plan {
    /// The output's file name, which its profiles are named after.
    pub file_name: String,
    pub options: ProbeOptions,
    pub labels: Vec<String>,
    /// Every function of the artifact, in order of id.
    pub entries: Vec<PlannedFunction>,
}

/// A function with the selection's decision about it.
#[derive(Clone, Debug)]
pub struct PlannedFunction {
    pub function: Function,
    /// The demangled name.
    pub name: String,
    pub choice: Choice,
    /// Whether it is selected only for the code that is inlined into it.
    pub is_host: bool,
}

#[derive(Clone, Debug)]
pub enum Choice {
    /// `by` says what took it, such as a pattern.
    Selected {
        label: LabelId,
        by: String,
    },
    Unselected {
        why: String,
    },
}

impl Plan {
    /// The label of an entry that is selected.
    pub fn label_of(&self, entry: &PlannedFunction) -> Option<&str> {
        match entry.choice {
            Choice::Selected { label, .. } => Some(&self.labels[label.0 as usize]),
            Choice::Unselected { .. } => None,
        }
    }

    /// The selected functions with their labels, in order of id.
    pub fn selected(&self) -> impl Iterator<Item = (&PlannedFunction, LabelId)> {
        self.entries.iter().filter_map(|entry| match entry.choice {
            Choice::Selected { label, .. } => Some((entry, label)),
            Choice::Unselected { .. } => None,
        })
    }
}
