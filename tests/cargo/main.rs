//! Drives `cargo instrument` through the real cargo, on copies of the crates in fixtures/.

mod build;
mod cli;
mod concurrency;
mod lines;
mod outputs;
mod project;
mod ripgrep;
mod run;
mod settings;
mod suites;
mod targets;
mod test;
