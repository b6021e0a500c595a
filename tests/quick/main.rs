//! One pass through the product with nothing but Rust and a C compiler. The other folders go into depth.

#[cfg(target_os = "linux")]
mod native;
mod wasm;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "the rest is for tests/native")]
#[path = "../native/workshop.rs"]
mod workshop;
