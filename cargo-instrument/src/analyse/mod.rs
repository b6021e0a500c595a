//! From profiles to answers: reports, sums, and names for frames.

pub mod late_names;
pub mod merge;
pub mod remap;
pub mod report;
pub mod symbolicate;
