//! What instrumented functions do.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    /// Count calls
    Count,
    /// Count basic blocks, for coverage by line and by inlined function
    Lines,
    /// Call a logger on entry
    Log,
    /// Call hooks on entry and exit
    Hooks,
    /// Record timed entries and exits
    Trace,
    /// Add up calls and time for each call path, with percentiles
    Time,
}

impl Probe {
    /// Whether a run leaves a profile. The other probes call the user's own functions.
    pub fn writes_profile(self) -> bool {
        matches!(self, Self::Count | Self::Lines | Self::Trace | Self::Time)
    }
}

/// Which events a trace keeps once it has reached its limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TraceKeep {
    /// The earliest
    #[default]
    First,
    /// The latest, as a flight recorder does
    Last,
}

/// Which processes share a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ProfilePer {
    /// Each process writes its own
    #[default]
    Process,
    /// All processes of one build count into one file
    Build,
}

/// What writes a wasm module's profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Save {
    /// The host, with the loader or through the module's exports
    #[default]
    Loader,
    /// The command itself, through WASI
    Wasi,
}

/// The settings that a rewriter needs, with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProbeOptions {
    pub probe: Probe,
    pub labels_in_data: bool,
    pub logger_module: String,
    pub logger_name: String,
    pub hooks_module: String,
    /// `None` when only the other hook is wanted.
    pub enter_hook: Option<String>,
    pub exit_hook: Option<String>,
    /// The most bytes of trace events that one profile holds.
    pub trace_limit: u64,
    pub trace_keep: TraceKeep,
    /// A traced call that takes fewer nanoseconds is counted, and leaves no events.
    pub trace_min_ns: u64,
    pub save: Save,
    /// It does not change what a counter means, and so is no part of a module's identity.
    #[serde(skip)]
    pub profile_per: ProfilePer,
    /// Whether the output and its profiles hold names. If not, the symbol map has the profiles' catalog.
    #[serde(skip_serializing_if = "bool::clone")]
    pub embed_names: bool,
    /// Where a page posts its profile. The module does not depend on it.
    #[serde(skip)]
    pub collect_url: Option<String>,
}
