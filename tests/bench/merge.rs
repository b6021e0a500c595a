//! merge

pub fn run() {}
