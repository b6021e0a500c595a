//! What is known of an artifact before it is changed.

use std::path::PathBuf;
use std::sync::Arc;

use crate::formats::dwarf::FunctionOrigin;
use crate::instrument::select::{SelectedSource, Unmatched};
use crate::model::plan::Plan;

pub struct Analysis {
    pub plan: Plan,
    /// What DWARF says of each of the plan's functions.
    pub sources: Arc<[FunctionOrigin]>,
    /// The source functions, for a list under `lines`.
    pub source: Option<SelectedSource>,
    /// The patterns and listed names that match a function.
    pub matched: Vec<String>,
    pub unmatched: Vec<Unmatched>,
    /// The catalogs that profiles may lack, which the symbol map must hold.
    pub withheld: Vec<Vec<u8>>,
    pub warnings: Vec<String>,
    /// The file that the symbols or DWARF of a stripped ELF file came from.
    pub debug_file: Option<PathBuf>,
}
