//! One module per subcommand: its arguments, and a thin `run`.

pub mod build;
pub mod completions;
pub mod generate;
pub mod init;
pub mod list;
pub mod merge;
pub mod remap;
pub mod report;
pub mod rewrite;
pub mod run;
pub mod symbolicate;
pub mod test;
