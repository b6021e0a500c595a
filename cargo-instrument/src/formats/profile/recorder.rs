//! A catalog's section that says what the record's chunks hold.

use serde::{Deserialize, Serialize};

use crate::model::probe::{Probe, ProbeOptions, TraceKeep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "chunks", rename_all = "lowercase")]
pub enum Recorder {
    Events {
        #[serde(default)]
        keep: TraceKeep,
        #[serde(default)]
        min_ns: u64,
    },
    Timings,
}

/// What a catalog without the section means.
impl Default for Recorder {
    fn default() -> Self {
        Self::Events { keep: TraceKeep::First, min_ns: 0 }
    }
}

impl Recorder {
    pub fn of(options: &ProbeOptions) -> Self {
        match options.probe {
            Probe::Time => Self::Timings,
            Probe::Trace => Self::Events { keep: options.trace_keep, min_ns: options.trace_min_ns },
            Probe::Count | Probe::Lines | Probe::Log | Probe::Hooks => Self::default(),
        }
    }
}
