//! Turns a plan into the two descriptions of it that are stored: a profile's catalog, and the symbol map.

use foldhash::HashMap;

use super::analysis::Analysis;
use super::input::Input;
use crate::formats::dwarf::FunctionOrigin;
use crate::formats::elf::debug_link::DebugId;
use crate::formats::maps::{self, MappedFunction, Status, SymbolMap};
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::profile::withheld;
use crate::instrument::select::polls;
use crate::model::function::{FunctionId, Shape};
use crate::model::names;
use crate::model::plan::{Choice, Plan, PlannedFunction};
use crate::rewrite::interface::{Rewritten, Skip};

/// Why each skipped function was skipped.
pub(super) struct Reasons<'a>(HashMap<FunctionId, &'a str>);

impl<'a> Reasons<'a> {
    pub fn new(skipped: &'a [Skip]) -> Self {
        Self(skipped.iter().map(|skip| (skip.function, skip.reason.as_str())).collect())
    }

    /// An entry's status, and the reason if it has no probe.
    pub fn status(&self, entry: &'a PlannedFunction) -> (Status, Option<&'a str>) {
        match (&entry.choice, self.0.get(&entry.function.id)) {
            (Choice::Unselected { why }, _) => (Status::Unselected, Some(why)),
            (Choice::Selected { .. }, Some(reason)) => (Status::Skipped, Some(reason)),
            (Choice::Selected { .. }, None) => (Status::Instrumented, None),
        }
    }
}

pub(super) fn catalog(
    plan: &Plan,
    build: &str,
    debug_id: Option<&DebugId>,
    skipped: &[Skip],
    shapes: &[Shape],
    sources: &[FunctionOrigin],
) -> Catalog {
    let reasons = Reasons::new(skipped);
    let polls = polls::in_plan(plan, shapes, sources);
    let mut locals: HashMap<&str, u32> = HashMap::default();
    let functions = plan.entries.iter().zip(sources).enumerate().filter_map(|(index, (entry, source))| {
        let function = &entry.function;
        let local = function.unit.as_ref().map(|_| {
            let seen = locals.entry(&function.symbol).or_default();
            *seen += 1;
            *seen
        });
        Some(CatalogFunction {
            label: plan.label_of(entry)?.to_owned(),
            id: function.id,
            name: entry.name.clone(),
            symbol: function.symbol.clone(),
            aliases: function.aliases.clone(),
            size: function.size,
            skipped: reasons.status(entry).1.map(str::to_owned),
            inlined: source.inlined,
            host: entry.is_host,
            file: source.file.as_deref().map(str::to_owned),
            line: source.line,
            poll: polls[index],
            shape: shapes.get(index).cloned(),
            local,
            debug_id: debug_id.filter(|_| names::is_placeholder(&function.symbol)).cloned(),
        })
    });
    Catalog {
        module: plan.file_name.clone(),
        build: build.to_owned(),
        functions: functions.collect(),
        ..Catalog::default()
    }
}

pub(super) fn symbol_map(analysis: &Analysis, input: &Input, rewritten: &Rewritten) -> SymbolMap {
    let (Analysis { plan, sources, .. }, digest) = (analysis, input.digest());
    let contents = &rewritten.contents;
    let reasons = Reasons::new(&rewritten.skipped);
    let functions = plan.entries.iter().zip(sources.iter()).zip(&rewritten.shapes).zip(&rewritten.locations).map(
        |(((entry, source), shape), &after)| {
            let function = entry.function.clone();
            let (status, reason) = reasons.status(entry);
            MappedFunction {
                id: function.id,
                name: entry.name.clone(),
                instance: source.instance(&function.symbol).map(str::to_owned),
                symbol: function.symbol,
                aliases: function.aliases,
                label: plan.label_of(entry).map(str::to_owned),
                size: function.size,
                status,
                reason: reason.map(str::to_owned),
                before: function.location,
                after,
                unit: function.unit,
                shape: shape.clone(),
            }
        },
    );
    SymbolMap {
        version: maps::VERSION,
        format: input.format,
        probe: plan.options.probe,
        input: digest.build.clone(),
        output: digest.of_output(plan.file_name.clone(), &contents.pieces(&input.bytes), contents.unchanged()),
        catalogs: analysis.withheld.iter().map(|catalog| withheld::to_text(catalog)).collect(),
        functions: functions.collect(),
    }
}
