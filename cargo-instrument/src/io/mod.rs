//! Files, text, compression and the terminal.

pub mod files;
pub mod gzip;
pub mod lines;
pub mod message;
pub mod shell;
pub mod threads;
