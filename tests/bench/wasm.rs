//! wasm

pub fn run() {}
