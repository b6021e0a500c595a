//! Writes the maps as compact JSON with one entry a line, which `grep` and `diff` can work with.

use std::io::Write;

use anyhow::Result;

use super::SymbolMap;
use crate::plan::Plan;

impl SymbolMap {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let (input, output) = (self.input.clone(), self.output.clone());
        let head = serde_json::to_string(&Self { input, output, functions: Vec::new(), ..*self })?;
        out.write_all(head.strip_suffix("]}").expect("`functions` is the last field").as_bytes())?;
        write_lines(out, &self.functions, "]}", |line, function| Ok(serde_json::to_writer(line, function)?))
    }
}

/// `OUT.functions.json`: the symbol of every function, by id.
pub fn write_functions(plan: &Plan, out: &mut dyn Write) -> Result<()> {
    write_by_id(out, plan.entries.iter().map(|entry| (entry.function.id.0, &entry.function.symbol)))
}

/// `OUT.labels.json`.
pub fn write_labels(plan: &Plan, out: &mut dyn Write) -> Result<()> {
    write_by_id(out, (0..).zip(&plan.labels))
}

fn write_by_id<'a>(out: &mut dyn Write, texts: impl Iterator<Item = (u32, &'a String)>) -> Result<()> {
    out.write_all(b"{")?;
    write_lines(out, texts, "}", |line, (id, text)| {
        write!(line, "\"{id}\":")?;
        Ok(serde_json::to_writer(line, text)?)
    })
}

fn write_lines<T>(
    out: &mut dyn Write,
    entries: impl IntoIterator<Item = T>,
    close: &str,
    write: impl Fn(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    // serde writes a few bytes at a time, which is slow through `dyn Write`.
    let mut line = b"\n".to_vec();
    for entry in entries {
        write(&mut line, entry)?;
        out.write_all(&line)?;
        line.splice(.., *b",\n");
    }
    Ok(writeln!(out, "\n{close}")?)
}
