//! The symbols that ran, one a line, as `functions-file` and BOLT read them.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::text::printable;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let symbols = &report.summary.symbols;
    let mut rows = Vec::from_iter(report.symbols()?.sorted(report.sort()).iter().map(|group| group.first));
    rows.retain(|&row| report.view.unused || symbols[row].calls > Some(0));
    rows.truncate(report.view.limit().unwrap_or(usize::MAX));
    let listed: HashSet<_> = rows.iter().collect();
    let left_out = symbols.iter_enumerated().filter(|(row, _)| !listed.contains(row));
    let left_out: HashSet<_> = left_out.map(|(_, function)| (&function.module, function.symbol.as_str())).collect();
    let mut written = HashSet::new();
    for function in rows.iter().map(|&row| &symbols[row]) {
        let symbol = function.symbol.as_str();
        // BOLT knows a local symbol only as `name/N`. The plain name would also take its namesakes that did not run.
        let local = function.local.map(|rank| format!("{symbol}/{rank}"));
        let plain = (local.is_none() || !left_out.contains(&(&function.module, symbol))).then(|| symbol.to_owned());
        for name in plain.into_iter().chain(local) {
            if written.insert(name.clone()) {
                writeln!(out, "{}", printable(&name))?;
            }
        }
    }
    Ok(())
}
