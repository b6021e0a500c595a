//! The formats that tell a compiler, a linker or BOLT what is hot. They know functions by their symbols.

pub mod fdata;
pub mod llvm_sample;
pub mod order;
pub mod wasm_split;

use anyhow::Result;
use foldhash::HashSet;

use crate::analyse::report::Report;
use crate::analyse::report::coverage::BlockCounts;
use crate::formats::profile::catalog::CatalogFunction;
use crate::model::names::is_placeholder;

/// The functions of one build that ran, have a symbol, and pass the filters.
struct Ran<'a> {
    counts: &'a BlockCounts,
    functions: Vec<&'a CatalogFunction>,
}

/// For each build under `lines` that has such functions.
fn builds<'a>(report: &Report<'a>) -> Result<Vec<Ran<'a>>> {
    let symbols = &report.summary.symbols;
    let shown = report.symbols()?;
    let is_filtered = shown.groups.len() < symbols.len();
    let shown: HashSet<_> = shown.members().map(|row| (&symbols[row].symbol, symbols[row].local)).collect();
    let artifacts = report.summary.coverage.iter().flat_map(|coverage| &coverage.artifacts);
    let builds = artifacts.map(|counts| {
        let functions = counts.catalog.functions.iter().filter(|function| {
            (!is_filtered || shown.contains(&(&function.symbol, function.local)))
                && !is_placeholder(&function.symbol)
                && counts.blocks_of(function.id).iter().any(|block| counts.count(block) > Some(0))
        });
        Ran { counts, functions: functions.collect() }
    });
    Ok(builds.filter(|build| !build.functions.is_empty()).collect())
}

/// What these formats cannot hold.
pub fn warnings(report: &Report) -> Vec<String> {
    let ran = report.summary.symbols.iter().filter(|function| function.calls > Some(0));
    let nameless = ran.filter(|function| is_placeholder(&function.symbol)).count();
    let warning = format!(
        "functions without a symbol are left out, and {nameless} of them ran: `--symbols` takes their debug file"
    );
    Vec::from_iter((nameless > 0).then_some(warning))
}
