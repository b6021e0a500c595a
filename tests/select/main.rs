//! From the command line to the rewriters: configuration, selection, other tools' flags, maps, outputs and refusals.

mod bolt;
mod common;
mod configuration;
mod debug_info;
mod destinations;
mod futures;
mod init;
mod lists;
mod maps;
mod names;
mod outputs;
mod patterns;
mod refusals;
mod source;
mod stored_source;
mod unity;
mod workspace;
