//! Finds what profiles say of each function of a module.
//!
//! A function never ran only if every profile of the program says so. One that has no count for it may be of the very
//! run that called it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};

use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::profile::withheld::MapCatalogs;
use crate::formats::profile::{self, Record};
use crate::instrument::select::Heat;
use crate::matching::Program;
use crate::model::function::Shape;
use crate::model::plan::Plan;
use crate::model::shrink::Reason;

/// The module that the profiles are applied to.
pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub hash: &'a str,
    /// The names that its profiles may have for it.
    pub file_names: [&'a str; 2],
    pub shapes: &'a dyn Fn() -> Result<Vec<Shape>>,
}

/// What the profiles say of one function.
#[derive(Clone)]
pub struct Usage {
    pub reason: Reason,
    /// The label that it was profiled under.
    pub label: Option<String>,
}

/// The sum of the records that have one catalog.
struct Sum {
    catalog: Arc<Catalog>,
    heat: Vec<Heat>,
}

pub struct Profiles {
    sums: Vec<Sum>,
    /// The files that were found.
    pub files: Vec<PathBuf>,
    /// How many of them hold counts.
    pub count: usize,
}

impl Profiles {
    /// `symbols` are the symbol maps, or folders of them, for profiles that hold no names. `hash` is that of the module.
    pub fn read(paths: &[PathBuf], symbols: &[PathBuf], hash: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let mut maps = Vec::new();
        for path in symbols {
            let read = || {
                anyhow::Ok(if path.is_dir() { MapCatalogs::read_folder(path)? } else { vec![MapCatalogs::read(path)?] })
            };
            maps.extend(read().with_context(|| format!("cannot take names from `{}`", path.display()))?);
        }
        let (mut reader, mut sums) = (profile::Reader::new(paths, &maps, warnings), IndexMap::new());
        let (mut files, mut count) = (Vec::new(), 0);
        for path in paths {
            let found = profile::find(path, warnings)?;
            ensure!(!found.is_empty(), "the folder `{}` holds no .iprof file", path.display());
            for file in found {
                let records = reader.read_found(&file, warnings)?.unwrap_or_default();
                count += usize::from(!records.is_empty());
                files.push(file.path);
                for record in records {
                    let ids = Vec::from_iter(record.catalog.functions.iter().map(|function| function.id));
                    let heat = vec![Heat::Cold; ids.len()];
                    let new = Sum { catalog: Arc::clone(&record.catalog), heat };
                    sums.entry((record.catalog.build.clone(), ids)).or_insert(new).add(&record, hash);
                }
            }
        }
        reader.finish(count > 0, warnings)?;
        let causes = String::from_iter(warnings.iter().map(|warning| format!("\n  = note: {warning}")));
        ensure!(count > 0, "no profile holds any counts, so nothing is known to be unused{causes}");
        Ok(Self { sums: sums.into_values().collect(), files, count })
    }

    /// The usage of each of the plan's functions.
    pub fn apply(&self, subject: &Subject, warnings: &mut Vec<String>) -> Result<Vec<Usage>> {
        // As `report` has it, files are builds of one program if they have the same hash or the same name.
        let same_build = self.sums.iter().filter(|sum| sum.catalog.build == subject.hash);
        let names = Vec::from_iter(same_build.map(|sum| sum.catalog.module.as_str()).chain(subject.file_names));
        let is_own = |sum: &&Sum| names.contains(&sum.catalog.module.as_str());
        let (mut own, mut others): (Vec<_>, Vec<_>) = self.sums.iter().partition(is_own);
        if own.is_empty() {
            std::mem::swap(&mut own, &mut others);
        }
        let has_other_builds = self.sums.iter().any(|sum| sum.catalog.build != subject.hash);
        let program = has_other_builds.then(|| as_program(subject)).transpose()?;

        let mut usage = vec![Usage { reason: Reason::NeverRan, label: None }; subject.plan.entries.len()];
        let mut has_pairs = usage.is_empty();
        for (sum, is_own) in own.iter().map(|sum| (sum, true)).chain(others.iter().map(|sum| (sum, false))) {
            let is_same_build = sum.catalog.build == subject.hash;
            let partners = match &program {
                Some(program) if !is_same_build => sum.by_evidence(program),
                _ => sum.by_id(subject.plan),
            };
            has_pairs |= is_same_build || partners.iter().any(Option::is_some);
            for (usage, partner) in usage.iter_mut().zip(partners) {
                let reason = match partner.map(|partner| sum.heat[partner]) {
                    Some(Heat::Ran) => Reason::Ran,
                    // Another program's silence says nothing about this one.
                    _ if !is_own => continue,
                    Some(Heat::Cold) => Reason::NeverRan,
                    None if !is_same_build => Reason::Unpaired,
                    _ => Reason::Unknown,
                };
                usage.reason = usage.reason.min(reason);
                let label = partner.map(|partner| &sum.catalog.functions[partner].label);
                if label.is_some() && is_own && (is_same_build || usage.label.is_none()) {
                    usage.label = label.cloned();
                }
            }
        }
        ensure!(
            has_pairs,
            "the profiles are of `{}`, which has no function in common with it\n  \
             = help: record a profile of this module, starting with `cargo instrument rewrite`",
            own[0].catalog.module
        );
        for module in IndexSet::<_>::from_iter(others.iter().map(|sum| &sum.catalog.module)) {
            warnings.push(format!("`{module}` is taken for another program, so its profiles only keep what ran there"));
        }
        Ok(usage)
    }
}

fn as_program(subject: &Subject) -> Result<Program> {
    let functions = subject.plan.entries.iter().zip((subject.shapes)()?).map(|(entry, shape)| CatalogFunction {
        shape: Some(shape),
        ..CatalogFunction::new(&entry.function, entry.name.clone(), String::new())
    });
    let (module, build) = (subject.file_names[0].to_owned(), subject.hash.to_owned());
    Ok(Program::of(&Catalog { module, build, functions: functions.collect(), ..Catalog::default() }))
}

impl Sum {
    fn add(&mut self, record: &Record, hash: &str) {
        for (heat, (function, calls)) in self.heat.iter_mut().zip(record.functions()) {
            *heat = Heat::of(function, calls, record.catalog.build == hash).max(*heat);
        }
    }

    /// For each of the plan's functions, the position of the catalog's function with its id.
    fn by_id(&self, plan: &Plan) -> Vec<Option<usize>> {
        let positions: HashMap<_, _> = self.catalog.functions.iter().map(|function| function.id).zip(0..).collect();
        plan.entries.iter().map(|entry| positions.get(&entry.function.id).copied()).collect()
    }

    /// The same for the catalog of another build.
    fn by_evidence(&self, program: &Program) -> Vec<Option<usize>> {
        let mut partners = vec![None; program.members.len()];
        for (old, new) in Program::of(&self.catalog).pair(program).pairs {
            partners[new.index()] = Some(old.index());
        }
        partners
    }
}
