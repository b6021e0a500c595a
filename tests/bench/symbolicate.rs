//! symbolicate

pub fn run() {}
