//! From an artifact to its outputs: the configuration, the selection that follows from it, and the pipeline.

pub mod config;
pub mod pipeline;
pub mod select;
pub mod shrink;
