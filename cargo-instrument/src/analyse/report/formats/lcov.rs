//! lcov's tracefile, as `man geninfo` describes it. It has no way to say "unknown", so what is unknown is left out.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::coverage::CoveredFile;
use crate::analyse::report::text::printable;
use crate::analyse::report::totals::Share;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    for file in report.project_files().iter().filter(|file| file.line_share().known() > 0) {
        writeln!(out, "TN:\nSF:{}", printable(&file.file.path))?;
        write_functions(file, out)?;
        for (number, line) in file.lines.iter().filter(|(_, line)| line.count.is_some()) {
            for (block, ways) in line.branches.iter().enumerate() {
                for (way, count) in ways.iter().enumerate() {
                    let count = if *ways == [0, 0] { "-".to_owned() } else { count.to_string() };
                    writeln!(out, "BRDA:{number},{block},{way},{count}")?;
                }
            }
        }
        write_totals("BR", file.branch_share(), out)?;
        for (number, count) in file.lines.iter().filter_map(|(number, line)| Some((number, line.count?))) {
            writeln!(out, "DA:{number},{count}")?;
        }
        write_totals("L", file.line_share(), out)?;
        writeln!(out, "end_of_record")?;
    }
    Ok(())
}

fn write_functions(file: &CoveredFile, out: &mut dyn Write) -> Result<()> {
    let mut uses = HashMap::<_, usize>::new();
    let mut functions = Vec::new();
    for function in &file.functions {
        // A comma would end the name, and namesakes in a file would count as one function.
        let mut name = printable(&function.name).replace(',', ";");
        let uses = uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *uses > 1 {
            name += &format!(" #{uses}");
        }
        functions.extend(function.line.zip(function.calls).map(|(line, calls)| (name, line, calls)));
    }
    functions.iter().try_for_each(|(name, line, _)| writeln!(out, "FN:{line},{name}"))?;
    functions.iter().try_for_each(|(name, _, calls)| writeln!(out, "FNDA:{calls},{name}"))?;
    write_totals("FN", Share::of_counts(functions.iter().map(|&(.., calls)| Some(calls))), out)
}

/// The number found and the number hit.
fn write_totals(kind: &str, share: Share, out: &mut dyn Write) -> Result<()> {
    Ok(writeln!(out, "{kind}F:{}\n{kind}H:{}", share.known(), share.ran)?)
}
