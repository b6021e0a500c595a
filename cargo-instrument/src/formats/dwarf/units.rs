//! Opens DWARF's units within a budget. Units may share tables and strings without limit, so a small file could
//! otherwise take hours to read.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use gimli::{Dwarf, Section, Unit, UnitHeader, UnitType};

use super::sections::{Reader, Sections, headers};

/// How many times its own size the reading of DWARF may come to. Real files stay under three.
const SHARING_LIMIT: usize = 32;
/// What any file may take, however small.
const LEAST_BUDGET: usize = 1 << 24;
/// How much was read before a fault is unknown, so each is charged this share of the budget.
const MOST_FAULTS: usize = 256;

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    /// In order of offset. Units of types hold no functions, and are left out.
    pub headers: Vec<UnitHeader<Reader<'a>>>,
    pub budget: Budget,
}

/// In bytes and attributes. Whether it runs out does not depend on the order of the work.
pub(super) struct Budget {
    total: usize,
    spent: AtomicUsize,
}

impl<'a> Units<'a> {
    pub fn of(sections: &'a Sections) -> Self {
        let dwarf = sections.dwarf();
        let holds_types = |header: &UnitHeader<Reader>| matches!(header.type_(), UnitType::Type { .. });
        let headers = headers(&dwarf).filter(|header| !holds_types(header)).collect();
        let read = [dwarf.debug_info.reader(), dwarf.debug_line.reader(), dwarf.debug_str.reader()];
        let size: usize = read.iter().map(|section| section.len()).sum();
        let budget = Budget { total: size.saturating_mul(SHARING_LIMIT).max(LEAST_BUDGET), spent: AtomicUsize::new(0) };
        Self { dwarf, headers, budget }
    }

    /// Fails if opening every unit would exceed the budget. For a reader that keeps no budget of its own.
    pub fn check_all(&self) -> Result<()> {
        self.headers.iter().for_each(|&header| drop(self.open(header)));
        self.budget.check()
    }

    /// Charges for the unit's strings and for all of its line table.
    pub fn open(&self, header: UnitHeader<Reader<'a>>) -> Option<Unit<Reader<'a>>> {
        self.budget.spend(0)?;
        let unit = self.dwarf.unit(header).inspect_err(|_| self.budget.note_fault()).ok()?;
        let root = unit.entries_raw(None).and_then(|mut entries| entries.read_abbreviation());
        let attributes = root.ok().flatten().map_or(0, |root| root.attributes().len());
        let lines = unit.line_program.as_ref().map_or(0, |program| program.header().unit_length());
        let strings: usize = unit.name.iter().chain(&unit.comp_dir).map(|text| text.len()).sum();
        self.budget.spend(attributes + lines + strings)?;
        Some(unit)
    }
}

impl Budget {
    /// `None` once too much is spent.
    pub fn spend(&self, amount: usize) -> Option<()> {
        (self.spent.fetch_add(amount, Relaxed) + amount <= self.total).then_some(())
    }

    pub fn note_fault(&self) {
        self.spend(self.total / MOST_FAULTS);
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.spend(0).is_some(),
            "it has hundreds of faults, or shares so much that reading it would take {SHARING_LIMIT} times its size"
        );
        Ok(())
    }
}
