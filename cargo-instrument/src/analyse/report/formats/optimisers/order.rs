//! A linker's order file: the symbols that ran, by first call where a trace shows it, and else by heat.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::Result;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::Ran;
use crate::analyse::report::Report;
use crate::analyse::report::text::printable;
use crate::matching::RowId;
use crate::model::names::is_placeholder;

/// When each function was first called, as a time and a number of events, if a trace shows that.
pub(super) fn first_calls(report: &Report) -> Result<HashMap<RowId, (u64, u64)>> {
    let mut first_calls = HashMap::default();
    for thread in &report.threads {
        // A clock may be too coarse to tell two calls apart. Each run counts from its own start.
        let (start, mut steps) = (thread.origin_ns(), 0_u64);
        thread.replay(|step| {
            let now = (step.ns - start, steps);
            steps += 1;
            if step.opens() {
                first_calls.entry(step.row).and_modify(|first| *first = now.min(*first)).or_insert(now);
            }
            Ok(())
        })?;
    }
    Ok(first_calls)
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let symbols = &report.summary.symbols;
    let first_calls = first_calls(report)?;
    // Under `lines`, heat is the bytes of code that were run. One call of a long loop outweighs many short calls.
    let mut heat = HashMap::<&str, u64>::default();
    let builds = super::builds(report)?;
    for Ran { counts, functions } in &builds {
        for function in functions {
            let blocks = counts.blocks_of(function.id).iter();
            let bytes = blocks.map(|block| counts.count(block).unwrap_or(0).saturating_mul(block.size.into()));
            let known = heat.entry(&function.symbol).or_default();
            *known = bytes.fold(*known, u64::saturating_add);
        }
    }
    let ran = Vec::from_iter(report.symbols()?.members().filter(|&row| symbols[row].calls > Some(0)));
    let mut keys = Vec::from_iter(ran.iter().map(|row| {
        let function = &symbols[*row];
        let heat = heat.remove(function.symbol.as_str()).or(function.calls);
        (first_calls.get(row).copied().unwrap_or((u64::MAX, 0)), Reverse(heat), function.symbol.as_str())
    }));
    // What is left was instrumented only for the code that is inlined into it.
    keys.extend(heat.into_iter().map(|(symbol, heat)| ((u64::MAX, 0), Reverse(Some(heat)), symbol)));
    keys.sort_unstable();
    let ordered: IndexSet<_> = keys.iter().map(|key| key.2).filter(|symbol| !is_placeholder(symbol)).collect();
    for symbol in ordered.iter().take(report.view.limit().unwrap_or(usize::MAX)) {
        writeln!(out, "{}", printable(symbol))?;
    }
    Ok(())
}
