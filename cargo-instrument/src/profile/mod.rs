//! Profiles: what a run of an instrumented program recorded.

pub mod catalog;
pub mod layout;
