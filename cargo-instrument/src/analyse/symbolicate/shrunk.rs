//! Names the frames of a shrunk module, whose one symbol map covers several files. Each file numbers its functions
//! from the start, and an engine may give them all one URL or none, so the file is chosen for each frame.

use anyhow::{Result, bail};
use indexmap::IndexSet;

use super::fit::size_in_url;
use super::frame::Frame;
use super::symbols::{ModuleSymbols, Symbols};
use crate::formats::maps;
use crate::model::names;

/// The symbols that each frame may have: none for a function that `shrink` added, and several only where the input
/// cannot tell the files apart.
pub fn candidates<'s>(
    symbols: &'s Symbols,
    url: &str,
    frames: &[&Frame],
    check_offsets: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<IndexSet<&'s str>>> {
    let locate = |file: &ModuleSymbols, frame: &Frame| match frame.offset.filter(|_| check_offsets) {
        // Deno gives every frame the index 0.
        Some(offset) if frame.index.0 == 0 => file.bodies.keys().copied().find(|&index| file.agrees(index, offset)),
        Some(offset) => file.agrees(frame.index, offset).then_some(frame.index),
        None => file.bodies.contains_key(&frame.index).then_some(frame.index),
    };
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let named = (1..symbols.builds.len()).find(|&number| path.ends_with(&maps::rest(number)));
    // A bundler may have put a hash in the name.
    let is_first = path.ends_with(".wasm") && !path.rsplit('/').next().unwrap_or(path).contains(".rest");
    let named = named.or(is_first.then_some(0));
    let files = symbols.builds.iter().enumerate().map(|(number, file)| {
        let is_indicated = named == Some(number) || size_in_url(url) == Some(file.file_size);
        (file, (is_indicated, frames.iter().all(|frame| locate(file, frame).is_some())))
    });
    let files = Vec::from_iter(files);

    let mut removed = IndexSet::new();
    let candidates = frames.iter().map(|frame| {
        let fitting = files.iter().filter_map(|&(file, likelihood)| Some((file, locate(file, frame)?, likelihood)));
        let fitting = Vec::from_iter(fitting);
        let best = fitting.iter().map(|&(_, _, likelihood)| likelihood).max();
        if let (None, Some(offset), true) = (best, frame.offset, check_offsets) {
            bail!(
                "the input has function {} at {:#x}, and none of this map's files does\n  \
                 = help: give the symbol map that `shrink` wrote with the files that ran",
                frame.index.0,
                offset.bytes
            );
        }
        let mut found = IndexSet::new();
        for (file, index, _) in fitting.into_iter().filter(|&(_, _, likelihood)| Some(likelihood) == best) {
            let symbol = file.names.get(&index).map(String::as_str);
            found.extend(symbol);
            removed.extend(symbol.filter(|_| symbols.removed.contains(&index)));
        }
        Ok(found)
    });
    let candidates = candidates.collect::<Result<_>>()?;
    warnings.extend(removed.into_iter().map(|symbol| {
        format!(
            "`{}` was called, but `shrink` removed it\n  = help: add a profile in which it runs, or `--keep` it",
            names::demangle(symbol)
        )
    }));
    Ok(candidates)
}
