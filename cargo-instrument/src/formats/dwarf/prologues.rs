//! Finds where a debugger puts a breakpoint on a function: at the end of its prologue, as the line table gives it.

use foldhash::{HashMap, HashSet};
use gimli::{DebugLineOffset, IncompleteLineProgram, SectionId};
use rayon::prelude::*;

use super::sections::{Reader, Sections};
use crate::model::function::Address;

/// The end of each prologue in an ELF file, by the function's entry. What cannot be read is left out.
pub fn prologue_ends(bytes: &[u8], entries: &HashSet<Address>) -> HashMap<Address, Address> {
    let Ok(sections) = Sections::load_only(bytes, |id| id == SectionId::DebugLine) else { return HashMap::default() };
    let lines = sections.dwarf().debug_line;
    // The programs lie end to end, so no unit has to be opened to find them.
    let mut offset = 0;
    let programs = std::iter::from_fn(|| {
        let program = lines.program(DebugLineOffset(offset), 8, None, None).ok()?;
        offset += program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        Some(program)
    });
    programs.par_bridge().flat_map_iter(|program| in_program(program, entries)).collect()
}

fn in_program(program: IncompleteLineProgram<Reader>, entries: &HashSet<Address>) -> Vec<(Address, Address)> {
    let mut found = Vec::new();
    // The function that the rows are in, until its prologue is known to have ended.
    let mut open: Option<Address> = None;
    let (mut rows, mut rows_seen, mut last) = (program.rows(), 0, None);
    while let Ok(Some((_, row))) = rows.next_row() {
        let address = Address(row.address());
        if row.end_sequence() {
            (open, last) = (None, None);
            continue;
        }
        if last.replace(address) != Some(address) && entries.contains(&address) {
            (open, rows_seen) = (Some(address), 0);
        }
        let Some(entry) = open else { continue };
        rows_seen += 1;
        // LLVM marks the row. gcc does not, and debuggers then take the second one. A mark replaces that guess.
        if row.prologue_end() || rows_seen == 2 {
            found.pop_if(|(earlier, _)| *earlier == entry);
            found.push((entry, address));
            open = open.filter(|_| !row.prologue_end());
        }
    }
    found
}
