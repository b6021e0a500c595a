//! Writes the maps as compact JSON with one entry a line, which `grep` and `diff` can work with.

use std::io::Write;

use anyhow::Result;
use rayon::prelude::*;

use super::SymbolMap;
use crate::model::plan::Plan;

impl SymbolMap {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let (input, output, catalogs) = (self.input.clone(), self.output.clone(), self.catalogs.clone());
        let head = serde_json::to_string(&Self { input, output, catalogs, functions: Vec::new(), ..*self })?;
        out.write_all(head.strip_suffix("]}").expect("`functions` is the last field").as_bytes())?;
        write_lines(out, &self.functions, "]}", |line, function| Ok(serde_json::to_writer(line, function)?))
    }
}

/// `OUT.functions.json`: the symbol of every function, by id.
pub fn write_functions(plan: &Plan, out: &mut dyn Write) -> Result<()> {
    write_by_id(out, &Vec::from_iter(plan.entries.iter().map(|entry| (entry.function.id.0, &entry.function.symbol))))
}

/// `OUT.labels.json`.
pub fn write_labels(plan: &Plan, out: &mut dyn Write) -> Result<()> {
    write_by_id(out, &Vec::from_iter((0..).zip(&plan.labels)))
}

fn write_by_id(out: &mut dyn Write, texts: &[(u32, &String)]) -> Result<()> {
    out.write_all(b"{")?;
    write_lines(out, texts, "}", |line, (id, text)| {
        write!(line, "\"{id}\":")?;
        Ok(serde_json::to_writer(line, text)?)
    })
}

pub(super) fn write_lines<T: Sync>(
    out: &mut dyn Write,
    entries: &[T],
    close: &str,
    write: impl Fn(&mut Vec<u8>, &T) -> Result<()> + Sync,
) -> Result<()> {
    const RUN: usize = 128;
    let lines = |run: &[T]| {
        let mut text = Vec::new();
        for entry in run {
            text.extend(b",\n");
            write(&mut text, entry)?;
        }
        Ok(text)
    };
    // No comma goes before the first line.
    let mut skipped = 1;
    for batch in entries.chunks(16 * RUN) {
        for text in batch.par_chunks(RUN).map(lines).collect::<Result<Vec<_>>>()? {
            out.write_all(&text[std::mem::take(&mut skipped)..])?;
        }
    }
    Ok(writeln!(out, "\n{close}")?)
}
