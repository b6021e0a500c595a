//! The terms that every other layer uses: functions, their names, probes and the plan.

pub mod blocks;
pub mod flow;
pub mod function;
pub mod moved;
pub mod names;
pub mod patterns;
pub mod plan;
pub mod probe;
pub mod shrink;
pub mod source;
pub mod suggest;
pub mod timings;
pub mod wording;
