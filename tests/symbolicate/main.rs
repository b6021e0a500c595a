//! `symbolicate`, on what real engines record and on the layouts and faults that they cannot be made to record.

mod browsers;
mod filter;
mod inputs;
mod maps;
mod node;
mod processed;
mod project;
mod traces;
