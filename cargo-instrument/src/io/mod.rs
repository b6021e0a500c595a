//! Files, text, compression, threads, and messages for the user.

pub mod files;
pub mod gzip;
pub mod lines;
pub mod message;
pub mod packed;
pub mod threads;
