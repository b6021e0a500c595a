//! Joins the code of all units into the source model, with one instance for each function that they describe.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use gimli::Range;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::code::{CodeReader, Files, Hosts, UnitCode};
use super::entries::{Subprogram, UnitScan};
use super::scan::{Described, Scan};
use super::units::{Budget, Units};
use crate::model::function::{Address, Function};
use crate::model::source::builder::{Builder, Declaration};
use crate::model::source::{InstanceId, Line};

/// What makes entries of different units one instance. Static functions in different files may have one symbol.
#[derive(PartialEq, Eq)]
struct Key<'a> {
    /// Of the other fields. Keys are made on every core, and joined on one.
    hash: u64,
    symbol_or_name: &'a [u8],
    line: Option<Line>,
    /// The entry itself, if a plain name is all that is known.
    entry: Option<usize>,
}

impl<'a> Key<'a> {
    fn new(symbol_or_name: &'a [u8], line: Option<Line>, entry: Option<usize>) -> Self {
        Self { hash: FixedState::default().hash_one((symbol_or_name, line, entry)), symbol_or_name, line, entry }
    }
}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// With the working folder of the first unit that has code.
pub(super) type Found = (Builder, Option<String>);

/// `scan` has scopes, and `by_start` gives the position of the function at each of `starts`.
pub(super) fn read<'a>(
    units: &Units<'a>,
    scan: &Scan<'a>,
    functions: &[Function],
    starts: &[Address],
    by_start: HashMap<u64, usize>,
) -> Found {
    let extents = functions.iter().zip(starts).enumerate().map(|(position, (function, &start))| {
        let next = starts.get(position + 1).filter(|&&next| next > start).map_or(u64::MAX, |next| next.0);
        (function.id, Range { begin: start.0, end: start.0.saturating_add(function.size).min(next) })
    });
    let hosts = Hosts { extents: extents.collect(), by_start };
    let (files, budget, referenced) = (Files::default(), &units.budget, referenced(scan));
    let aliased = functions.iter().filter(|function| !function.aliases.is_empty());
    let aliases: HashSet<_> =
        aliased.flat_map(|it| it.aliases.iter().chain([&it.symbol])).map(String::as_bytes).collect();

    let code = scan.units.par_iter().zip(&units.all).map(|(unit_scan, any)| {
        let mut code =
            units.read(any, |unit| CodeReader::new(unit, unit_scan, &files, budget).read(&hosts)).unwrap_or_default();
        // gcc describes a function that it optimised away altogether, and nothing refers to that entry.
        let entries = unit_scan.offsets.iter().zip(&unit_scan.subprograms);
        // lld discards the entry of a function that it folds. Only that entry tells its symbol from a mere alias.
        let is_alias =
            |entry: &Subprogram| entry.symbol.or(entry.name).is_some_and(|it| aliases.contains(it.bytes(budget)));
        let vanished = entries.filter(|(offset, entry)| {
            entry.is_abstract && !referenced.contains(offset) || entry.is_discarded && is_alias(entry)
        });
        code.origins.extend(vanished.map(|(offset, _)| offset));
        code
    });
    let code: Vec<UnitCode> = code.collect();
    let keys = scan.units.par_iter().zip(&code).map(|(unit, code)| keys(scan, unit, code, &files, budget));

    let mut builder = Builder::default();
    let keys: Vec<Vec<Key>> = keys.collect();
    // Each has the first of its entries.
    let mut instances = IndexMap::<&Key, (&UnitScan, usize), foldhash::fast::RandomState>::default();
    let mut folder = None;
    for ((keys, code), unit) in keys.iter().zip(code).zip(&scan.units) {
        let ids = keys.iter().zip(code.origins).map(|(key, offset)| {
            let entry = instances.entry(key);
            let id = InstanceId::new(entry.index());
            entry.or_insert((unit, offset));
            id
        });
        let ids: Vec<_> = ids.collect();
        if !code.hosts.is_empty() && unit.folder.starts_with('/') {
            folder.get_or_insert_with(|| unit.folder.clone());
        }
        for mut host in code.hosts {
            host.copies.iter_mut().for_each(|copy| copy.instance = ids[copy.instance.index()]);
            builder.code.push(host);
        }
    }
    let declarations = Vec::from_iter(instances).into_par_iter().map(|(key, (unit, offset))| {
        let described = scan.resolve(unit, offset).unwrap_or_default();
        Declaration {
            symbol: described.symbol.map(|symbol| symbol.decode(budget)),
            scope: described.scope.map(|(unit, scope)| unit.scope_path(scope, budget)).unwrap_or_default(),
            name: described.name.map_or_else(|| "{unnamed}".to_owned(), |name| name.decode(budget)),
            line: key.line,
        }
    });
    builder.declarations = declarations.collect::<Vec<_>>().into();
    builder.files = files.0.into_inner().expect("no thread panics with it");
    (builder, folder)
}

/// The offsets of the entries that are inlined somewhere, or that another entry completes.
fn referenced(scan: &Scan) -> HashSet<usize> {
    let origins = scan.units.iter().flat_map(|unit| &unit.subprograms).filter_map(|entry| Some(entry.origin?.get()));
    origins.chain(scan.units.iter().flat_map(|unit| unit.inlined.iter().copied())).collect()
}

fn keys<'s>(scan: &'s Scan, unit: &'s UnitScan, code: &UnitCode, files: &Files, budget: &Budget) -> Vec<Key<'s>> {
    let mut file_ids = HashMap::default();
    let key = |&offset: &usize| {
        let described = scan.resolve(unit, offset).unwrap_or(Described { root: offset, ..Described::default() });
        let line = described.file.zip(described.line.filter(|&line| line != 0)).map(|(path, number)| {
            let file = *file_ids.entry(path.as_ptr()).or_insert_with(|| files.id(described.folder, path));
            Line { file, number }
        });
        let symbol_or_name = described.symbol.or(described.name).map_or(&[][..], |text| text.bytes(budget));
        let entry = (line.is_none() && described.symbol.is_none()).then_some(described.root);
        Key::new(symbol_or_name, line, entry)
    };
    code.origins.iter().map(key).collect()
}
