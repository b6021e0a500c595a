//! The profile that Binaryen's `wasm-split --profile` reads: a hash of the module, and then a number for each function
//! that has code. It is 0 if the function never ran, and else the function's rank by first call.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use super::order::first_calls;
use crate::analyse::report::Report;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let summary = report.summary;
    ensure!(report.view.filters().is_none(), "the format `wasm-split` has every function: leave out the filters");
    let build = match Vec::from_iter(summary.downloads.values())[..] {
        [] => bail!("the format `wasm-split` needs the profile of a wasm module, as this release records it"),
        [build] => build,
        [one, other, ..] => bail!(
            "the format `wasm-split` is for one build of one module, but the profiles are of {}\n  \
             = help: `cargo instrument shrink` takes the profiles of several builds",
            if one.module == other.module { "several builds" } else { "several modules" }
        ),
    };
    let binaryen =
        build.download.binaryen.context("the format `wasm-split` is for one build, and this is a sum of several")?;
    let functions = binaryen.functions().context("the profile's catalog is damaged")?;

    // Only a trace knows the order. The functions that it does not show share the last rank.
    let mut order = Vec::from_iter(first_calls(report)?);
    order.sort_unstable_by_key(|&(row, first)| (first, row));
    let ranks: foldhash::HashMap<_, u32> = order.iter().map(|&(row, _)| row).zip(1..).collect();
    let last = order.len() as u32 + 1;
    out.write_all(&binaryen.hash.to_le_bytes())?;
    for function in functions {
        // A function whose count is unknown is given as one that ran, so that it stays.
        let rank = match build.rows.get(&function) {
            Some(&row) if summary.symbols[row].calls == Some(0) => 0,
            row => row.and_then(|row| ranks.get(row)).copied().unwrap_or(last),
        };
        out.write_all(&rank.to_le_bytes())?;
    }
    Ok(())
}
