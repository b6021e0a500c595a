//! Runs rewritten ELF files against their originals.

mod aarch64;
mod blocks;
mod breakpoints;
mod cases;
mod checkpoints;
mod damage;
mod executed;
mod files;
mod fixed_code;
mod generated;
mod hooks;
mod lines;
mod packaging;
mod parts;
mod ripgrep;
mod runtime;
mod shapes;
mod shared_profile;
mod stripped;
mod time;
mod trace;
mod unwinding;
mod workshop;
