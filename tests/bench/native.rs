//! native

pub fn run() {}
