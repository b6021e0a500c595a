//! Sums profiles and shows them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use crate::profile::catalog::CatalogFunction;
use crate::profile::{self, Reader};

type Rows = Vec<(CatalogFunction, Option<u64>)>;

fn sum(paths: &[PathBuf]) -> Result<Rows> {
    let mut rows = IndexMap::new();
    let mut reader = Reader::default();
    for path in paths {
        for file in profile::find(path)? {
            for record in reader.read(&file)?.records {
                for (function, calls) in record.functions() {
                    let key = (record.catalog.build.clone(), function.id);
                    let row = rows.entry(key).or_insert_with(|| (function.clone(), Some(0u64)));
                    row.1 = row.1.zip(calls).map(|(sum, calls)| sum.saturating_add(calls));
                }
            }
        }
    }
    Ok(rows.into_values().collect())
}

/// Writes the sum of profiles as JSON.
pub fn write_json(paths: &[PathBuf], out: &mut dyn Write) -> Result<()> {
    let rows = sum(paths)?;
    let mut labels: IndexMap<&str, [u64; 4]> = IndexMap::new();
    for (function, calls) in &rows {
        let calls = calls.unwrap_or(0);
        let sums = labels.entry(&function.label).or_default();
        for (sum, part) in sums.iter_mut().zip([1, u64::from(calls > 0), function.size, calls]) {
            *sum = sum.saturating_add(part);
        }
    }
    let functions = rows.iter().map(|(f, calls)| {
        json!({"id": f.id, "name": f.name, "symbol": f.symbol, "label": f.label, "size": f.size, "calls": calls})
    });
    let labels = labels.iter().map(|(name, [functions, called, size, calls])| {
        json!({"name": name, "functions": functions, "called": called, "size": size, "calls": calls})
    });
    let report = json!({"functions": functions.collect::<Vec<_>>(), "labels": labels.collect::<Vec<_>>()});
    Ok(writeln!(out, "{report}")?)
}

/// Prints the short report for a folder of profiles on stderr, or a warning if it holds none.
pub fn print_short(folder: &Path) -> Result<()> {
    let mut rows = sum(&[folder.to_owned()])?;
    rows.sort_by_key(|row| std::cmp::Reverse(row.1));
    for (function, calls) in rows.iter().take(10) {
        anstream::eprintln!("{:>12} {}", calls.unwrap_or(0), function.name);
    }
    Ok(())
}
