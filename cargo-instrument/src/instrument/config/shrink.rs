//! The keys of `[instrument.shrink]`, and their flags.

use std::path::PathBuf;

use crate::model::shrink::{By, Unused};

/// `None` leaves a key to the layer below.
#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Shrinking")]
pub struct Shrink {
    /// The profiles, or folders of them, that say what ran; those of earlier builds work too
    #[arg(long = "profile", id = "profiles", value_name = "PROFILE", num_args = 1..)]
    pub profiles: Option<Vec<PathBuf>>,
    /// What is done with the functions that never ran [default: defer]
    #[arg(long, value_name = "HOW")]
    pub unused: Option<Unused>,
    /// What is moved or removed [default: function]
    #[arg(long, value_name = "UNIT")]
    pub by: Option<By>,
    /// Keep the functions that match, and what they call; repeat for more, or give '' for none
    #[arg(long, value_name = "GLOB")]
    pub keep: Option<Vec<String>>,
    /// For profiles that hold no names: the symbol map of the instrumented build, or a folder of such; repeat for more
    #[arg(long, value_name = "MAP")]
    pub symbols: Option<Vec<PathBuf>>,
    /// Under cargo, first run wasm-bindgen for this target, such as `web`, and put its glue beside the output
    #[arg(long, value_name = "TARGET", conflicts_with = "file")]
    pub wasm_bindgen: Option<String>,
}

impl Shrink {
    pub fn over(self, below: Self) -> Self {
        Self {
            profiles: self.profiles.or(below.profiles),
            unused: self.unused.or(below.unused),
            by: self.by.or(below.by),
            keep: self.keep.or(below.keep),
            symbols: self.symbols.or(below.symbols),
            wasm_bindgen: self.wasm_bindgen.or(below.wasm_bindgen),
        }
    }
}
