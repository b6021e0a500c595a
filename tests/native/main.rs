//! Runs rewritten ELF files against their originals.

mod aarch64;
mod cases;
mod damage;
mod files;
mod generated;
mod hooks;
mod lines;
mod ripgrep;
mod shapes;
mod trace;
mod unwinding;
mod workshop;
