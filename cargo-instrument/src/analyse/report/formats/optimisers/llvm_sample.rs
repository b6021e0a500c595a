//! LLVM's sample profile, with exact counts for samples: lines by their distance from the function's first, and the
//! functions that were inlined at them.

use std::io::Write;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::Ran;
use crate::analyse::report::Report;
use crate::analyse::report::coverage::BlockCounts;
use crate::formats::llvm::sample::{Location, Profile, Samples};
use crate::model::flow::TransferKind;
use crate::model::function::{Address, FunctionId};
use crate::model::source::{CopyId, Line, Source};

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut profile = Profile::default();
    for Ran { counts, functions } in super::builds(report)? {
        let (calls, source) = (counts.calls(), counts.source());
        let own_symbol = |host| Some(symbol(source, source.own_copy(host)?));
        let entries = counts.flows().iter().filter_map(|flow| Some((flow.main_part.start, own_symbol(flow.function)?)));
        let entries = entries.collect();
        for function in functions {
            if let Some(symbol) = own_symbol(function.id) {
                profile.add_samples(symbol, calls[&function.id].unwrap_or(0), samples(counts, function.id, &entries));
            }
        }
    }
    ensure!(
        !profile.functions().is_empty(),
        "no function that ran has lines that count from its declaration\n  \
         = help: build with `-g`, or add `-fdebug-info-for-profiling` to `-gline-tables-only`"
    );
    Ok(profile.write_text(out)?)
}

fn samples(counts: &BlockCounts, host: FunctionId, entries: &HashMap<Address, &str>) -> Samples {
    let source = counts.source();
    let transfers = counts.flow_of(host).map_or(&[][..], |flow| &flow.transfers);
    let calls = transfers.iter().filter(|transfer| transfer.kind != TransferKind::Branch);
    let own_entry = counts.flow_of(host).map(|flow| flow.main_part.start);
    let mut calls = calls
        .filter(|call| call.kind == TransferKind::Call || call.target != own_entry)
        .filter_map(|call| Some((call.address, *entries.get(&call.target?)?)))
        .peekable();
    let mut samples = Samples::default();
    for block in counts.blocks_of(host) {
        for span in source.spans_in(block) {
            let called = calls.next_if(|&(at, _)| at < span.end()).filter(|&(at, _)| at >= span.address);
            let place = location(source, span.copy, span.line, span.discriminator);
            let (Some(place), Some(count)) = (place, counts.count(block)) else { continue };
            let Some(samples) = inlined(&mut samples, source, span.copy) else { continue };
            samples.ran(place, count.saturating_mul(Location::copies(span.discriminator).into()));
            called.into_iter().filter(|_| count > 0).for_each(|(_, callee)| samples.called(place, callee, count));
        }
    }
    samples
}

/// The samples of a copy, among those of its host.
fn inlined<'a>(host: &'a mut Samples, source: &Source, copy: CopyId) -> Option<&'a mut Samples> {
    let Some(call) = source.copies[copy].call else { return Some(host) };
    let place = location(source, call.caller, call.line, call.discriminator)?;
    Some(inlined(host, source, call.caller)?.inlined_at(place, symbol(source, copy)))
}

fn location(source: &Source, copy: CopyId, line: Option<Line>, discriminator: u32) -> Option<Location> {
    Some(Location::new(line?.number, source.functions[source.function_of(copy)].declared?.number, discriminator))
}

fn symbol(source: &Source, copy: CopyId) -> &str {
    &source.instances[source.copies[copy].instance].symbol
}
