//! Runs rewritten ELF files against their originals.

mod aarch64;
mod cases;
mod damage;
mod files;
mod generated;
mod hooks;
mod lines;
mod ripgrep;
mod runtime;
mod shapes;
mod trace;
mod unwinding;
mod workshop;
