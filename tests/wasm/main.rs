//! Tests of wasm.
