//! The native rewriter, for linked 64-bit ELF files.
//!
//! It moves as few instructions as it can, and never a return address. Calls, landing pads and function pointers keep
//! their addresses, so the input's unwind tables, exception tables and DWARF stay true. Probes and the instructions
//! that they displace go into a new segment, with symbols and unwind entries of their own.

mod aarch64;
mod backend;
mod bodies;
mod callees;
mod checkpoints;
mod code;
mod cpus;
mod elf;
mod graph;
mod hazards;
mod instruction;
mod isa;
mod job;
mod leaves;
mod lines;
mod listing;
mod outline;
mod probes;
mod profile;
mod program;
mod reentry;
mod rewrite;
mod routines;
mod runtime;
mod space;
mod startup;
mod survey;
mod tail_calls;
mod text;
mod unwind;
mod x86_64;

pub use self::elf::ADDED_CODE;
pub use self::outline::{Decoded, Outline};
pub use self::rewrite::rewrite;
