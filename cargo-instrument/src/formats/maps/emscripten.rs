//! Reads the symbol map of `emcc --emit-symbol-map` and `wasm-opt --print-function-map`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::io::lines;
use crate::model::names;

/// The name of each function index, from lines of `index:name`.
pub fn parse(text: &str) -> Result<BTreeMap<u32, String>> {
    let mut functions = BTreeMap::new();
    for (number, line) in (1..).zip(lines::split(text)).filter(|(_, line)| !line.trim().is_empty()) {
        let entry = line.split_once(':').and_then(|(index, name)| Some((index.trim().parse().ok()?, name.trim())));
        let (index, name) = entry
            .filter(|(_, name)| !name.is_empty())
            .with_context(|| format!("line {number} is not `index:name`, as in an emscripten symbol map"))?;
        let earlier = functions.insert(index, names::unescape_binaryen(name).into_owned());
        ensure!(earlier.is_none(), "line {number} names function {index} a second time");
    }
    Ok(functions)
}
