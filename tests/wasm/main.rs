//! Tests of the wasm rewriter and its loader. Each runs the rewritten module in a real engine.

mod bindgen;
mod budget;
mod components;
mod compressed;
mod coverage;
mod engines;
mod folder;
mod generated;
mod hosts;
mod labels;
mod limits;
mod lines;
mod loader;
mod probes;
mod real;
mod recorder;
mod runtimes;
mod sections;
mod shrink;
mod time;
mod trace;
mod wasi;
mod web;
