//! Drives `cargo instrument` through the real cargo, on copies of the crates in fixtures/.

mod build;
mod cli;
mod concurrency;
mod outputs;
mod project;
mod ripgrep;
mod run;
mod settings;
mod targets;
mod test;
