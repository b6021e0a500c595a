//! The symbols that ran, one a line, as `functions-file` and BOLT read them.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::text::printable;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut rows: Vec<_> = report.functions.sorted(report.sort()).iter().map(|g| report.summary.row(g.first)).collect();
    rows.retain(|row| report.view.unused || row.calls > Some(0));
    rows.truncate(report.view.limit().unwrap_or(usize::MAX));
    let listed: HashSet<_> = rows.iter().map(|row| std::ptr::from_ref(row.function)).collect();
    let left_out = report.summary.rows().filter(|row| !listed.contains(&std::ptr::from_ref(row.function)));
    let left_out: HashSet<_> = left_out.map(|row| (row.module, row.function.symbol.as_str())).collect();
    let mut written = HashSet::new();
    for row in rows {
        let symbol = row.function.symbol.as_str();
        // BOLT knows a local symbol only as `name/N`. The plain name would also take its namesakes that did not run.
        let local = row.function.local.map(|rank| format!("{symbol}/{rank}"));
        let plain = (local.is_none() || !left_out.contains(&(row.module, symbol))).then(|| symbol.to_owned());
        for name in plain.into_iter().chain(local) {
            if written.insert(name.clone()) {
                writeln!(out, "{}", printable(&name))?;
            }
        }
    }
    Ok(())
}
