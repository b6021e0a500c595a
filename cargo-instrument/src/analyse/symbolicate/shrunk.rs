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
    let agrees = |file: &ModuleSymbols, frame: &Frame| match frame.offset.filter(|_| check_offsets) {
        Some(offset) => file.agrees(frame.index, offset),
        None => file.bodies.contains_key(&frame.index),
    };
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let named = (1..symbols.builds.len()).find(|&number| path.ends_with(&maps::rest(number)));
    // A bundler may have put a hash in the name.
    let is_first = path.ends_with(".wasm") && !path.rsplit('/').next().unwrap_or(path).contains(".rest");
    let named = named.or(is_first.then_some(0));
    let files = symbols.builds.iter().enumerate().map(|(number, file)| {
        let is_indicated = named == Some(number) || size_in_url(url) == Some(file.file_size);
        (file, (is_indicated, frames.iter().all(|frame| agrees(file, frame))))
    });
    let files = Vec::from_iter(files);

    let mut removed = IndexSet::new();
    let candidates = frames.iter().map(|frame| {
        let fitting = || files.iter().filter(|(file, _)| agrees(file, frame));
        let best = fitting().map(|(_, likelihood)| likelihood).max();
        if let (None, Some(offset), true) = (best, frame.offset, check_offsets) {
            bail!(
                "the input has function {} at {:#x}, and none of this map's files does\n  \
                 = help: give the symbol map that `shrink` wrote with the files that ran",
                frame.index.0,
                offset.bytes
            );
        }
        let likeliest = fitting().filter(|(_, likelihood)| Some(likelihood) == best);
        let found = IndexSet::from_iter(likeliest.filter_map(|(file, _)| Some(file.names.get(&frame.index)?.as_str())));
        removed.extend(found.iter().copied().filter(|_| symbols.removed.contains(&frame.index)));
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
