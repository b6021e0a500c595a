//! BOLT's profile: how often each jump and call was taken, between offsets in functions.

use std::io::Write;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::Ran;
use crate::analyse::report::Report;
use crate::analyse::report::text::printable;
use crate::formats::profile::catalog::CatalogFunction;
use crate::model::function::Address;

/// A place in no function of the profile.
const ELSEWHERE: &str = "0 [unknown] 0";

struct Function {
    name: String,
    code: Range<Address>,
    /// Those that no edge accounts for, such as calls through pointers and from other modules.
    other_calls: u64,
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let builds = super::builds(report)?;
    let Ran { counts, functions } = match &builds[..] {
        [] => bail!("no function with a symbol ran, so there is nothing to tell BOLT"),
        [only] => only,
        [one, other, ..] => bail!(
            "BOLT optimises one file at a time, and these profiles are of both {} and {}\n  \
             = help: give only the profiles of the build that is to be optimised",
            describe(one),
            describe(other)
        ),
    };
    let flows = Vec::from_iter(functions.iter().filter_map(|&function| Some((function, counts.flow_of(function.id)?))));
    ensure!(!flows.is_empty(), "BOLT optimises ELF files, and the profile of {} is not of one", describe(&builds[0]));
    let calls = counts.calls();
    let by_entry = flows.iter().map(|&(function, flow)| {
        let other_calls = calls[&function.id].unwrap_or(0);
        (flow.main_part.start, Function { name: name(function), code: flow.main_part.clone(), other_calls })
    });
    let mut by_entry: HashMap<_, _> = by_entry.collect();
    for &(function, flow) in &flows {
        for edge in counts.edges(flow, calls[&function.id]) {
            let own = &by_entry[&flow.main_part.start];
            let is_inner = own.code.contains(&edge.to) && !edge.is_call;
            let target = if is_inner { Some(own) } else { by_entry.get(&edge.to) };
            // To BOLT a part that the compiler split off is a function of its own, whose name we do not have.
            if !own.code.contains(&edge.from) {
                continue;
            }
            let to = target.map_or(ELSEWHERE.to_owned(), |it| format!("1 {} {:x}", it.name, edge.to - it.code.start));
            writeln!(out, "1 {} {:x} {to} 0 {}", own.name, edge.from - own.code.start, edge.count)?;
            if let Some(callee) = by_entry.get_mut(&edge.to).filter(|_| !is_inner) {
                callee.other_calls = callee.other_calls.saturating_sub(edge.count);
            }
        }
    }
    for function in flows.iter().map(|(_, flow)| &by_entry[&flow.main_part.start]) {
        if function.other_calls > 0 {
            writeln!(out, "{ELSEWHERE} 1 {} 0 0 {}", function.name, function.other_calls)?;
        }
    }
    Ok(())
}

fn describe(build: &Ran) -> String {
    let catalog = &build.counts.catalog;
    format!("`{}` (build {:.8})", printable(&catalog.module), printable(&catalog.build))
}

fn name(function: &CatalogFunction) -> String {
    let symbol = printable(&function.symbol).replace('\\', "\\\\").replace(' ', "\\ ");
    match function.local {
        Some(rank) => format!("{symbol}/{rank}"),
        None => symbol,
    }
}
