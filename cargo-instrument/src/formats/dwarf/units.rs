//! Opens DWARF's units within a budget. Units may share tables and strings without limit, so a small file could
//! otherwise take hours to read.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use gimli::{Dwarf, Section, Unit, UnitHeader, UnitRef, UnitType};

use super::related::may_be_skeleton;
use super::sections::{Reader, Sections, headers};

/// How many times its own size the reading of DWARF may come to. Real files stay under three.
const SHARING_LIMIT: usize = 32;
/// What any file may take, however small.
const LEAST_BUDGET: usize = 1 << 24;
/// How much was read before a fault is unknown, so each is charged this share of the budget.
const MOST_FAULTS: usize = 256;
const MOST_UNBOOKED: usize = 1 << 14;

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    /// In order of offset. Units of types hold no functions, and are left out.
    pub headers: Vec<UnitHeader<Reader<'a>>>,
    /// Those of all related files too, in order of base and offset. A split unit takes the place of its skeleton.
    pub all: Vec<AnyUnit<'a>>,
    pub budget: Budget,
}

/// A unit of the main file, of its supplement, or of a split file.
pub(super) struct AnyUnit<'a> {
    pub header: UnitHeader<Reader<'a>>,
    /// What is added to offsets in its `.debug_info`, to tell them from those of other files. It is 0 for the main one.
    pub base: usize,
    /// The position among [`Units::headers`] of the unit, or of its skeleton.
    pub own: Option<usize>,
    /// `None` for the main file's.
    dwarf: Option<Arc<Dwarf<Reader<'a>>>>,
}

/// In bytes and attributes. Whether it runs out does not depend on the order of the work.
#[derive(Default)]
pub(super) struct Budget {
    total: usize,
    spent: AtomicUsize,
    /// What threads have spent and not yet added to `spent`, which they would fight over.
    unbooked: [Unbooked; 16],
}

impl<'a> Units<'a> {
    pub fn of(sections: &'a Sections) -> Self {
        let dwarf = sections.dwarf();
        let holds_types = |header: &UnitHeader<Reader>| matches!(header.type_(), UnitType::Type { .. });
        let headers: Vec<_> = headers(&dwarf).filter(|header| !holds_types(header)).collect();
        let all = all_units(sections, &dwarf, &headers);
        let read = [dwarf.debug_info.reader(), dwarf.debug_line.reader(), dwarf.debug_str.reader()];
        let size = read.iter().map(|section| section.len()).sum::<usize>() + sections.related.size;
        let budget = Budget { total: size.saturating_mul(SHARING_LIMIT).max(LEAST_BUDGET), ..Budget::default() };
        Self { dwarf, headers, all, budget }
    }

    /// Fails if opening every unit would exceed the budget. For a reader that keeps no budget of its own.
    pub fn check_all(&self) -> Result<()> {
        self.headers.iter().for_each(|&header| drop(self.open(header)));
        self.budget.check()
    }

    /// Charges for the unit's strings and for all of its line table.
    pub fn open(&self, header: UnitHeader<Reader<'a>>) -> Option<Unit<Reader<'a>>> {
        self.open_in(&self.dwarf, header)
    }

    /// Reads a unit of any file. A split one gets its line table and its addresses from its skeleton.
    pub fn read<T>(&self, any: &AnyUnit<'a>, read: impl FnOnce(UnitRef<Reader<'a>>) -> T) -> Option<T> {
        let dwarf = any.dwarf.as_deref().unwrap_or(&self.dwarf);
        let mut unit = self.open_in(dwarf, any.header)?;
        if let Some(own) = any.own.filter(|_| any.dwarf.is_some()) {
            // Many skeletons may stand for one unit.
            self.budget.spend(any.header.unit_length())?;
            let skeleton = self.open(self.headers[own])?;
            unit.copy_relocated_attributes(&skeleton);
            (unit.line_program, unit.comp_dir) = (skeleton.line_program, skeleton.comp_dir);
        }
        Some(read(unit.unit_ref(dwarf)))
    }

    fn open_in(&self, dwarf: &Dwarf<Reader<'a>>, header: UnitHeader<Reader<'a>>) -> Option<Unit<Reader<'a>>> {
        self.budget.spend(0)?;
        let unit = dwarf.unit(header).inspect_err(|_| self.budget.note_fault()).ok()?;
        let root = unit.entries_raw(None).and_then(|mut entries| entries.read_abbreviation());
        let attributes = root.ok().flatten().map_or(0, |root| root.attributes().len());
        let lines = unit.line_program.as_ref().map_or(0, |program| program.header().unit_length());
        let strings: usize = unit.name.iter().chain(&unit.comp_dir).map(|text| text.len()).sum();
        self.budget.spend(attributes + lines + strings)?;
        Some(unit)
    }
}

fn all_units<'a>(
    sections: &'a Sections,
    dwarf: &Dwarf<Reader<'a>>,
    own: &[UnitHeader<Reader<'a>>],
) -> Vec<AnyUnit<'a>> {
    let size = |dwarf: &Dwarf<Reader>| dwarf.debug_info.reader().len();
    let (mut all, mut base) = (Vec::new(), size(dwarf));
    if let Some(supplement) = &dwarf.sup {
        all.extend(headers(supplement).map(|header| AnyUnit {
            header,
            base,
            own: None,
            dwarf: Some(supplement.clone()),
        }));
        base += size(supplement);
    }
    for (position, &header) in own.iter().enumerate() {
        let is_split = sections.related.size != 0 && may_be_skeleton(dwarf, &header);
        let id = is_split.then(|| dwarf.unit(header).ok()?.dwo_id).flatten();
        all.push(match id.and_then(|id| sections.related.split_unit(id, dwarf)) {
            Some((split, header)) => {
                let start = base;
                base += size(&split);
                AnyUnit { header, base: start, own: Some(position), dwarf: Some(Arc::new(split)) }
            }
            None => AnyUnit { header, base: 0, own: Some(position), dwarf: None },
        });
    }
    all.sort_by_key(|unit| unit.base);
    all
}

#[derive(Default)]
#[repr(align(128))]
struct Unbooked(AtomicUsize);

impl Budget {
    /// `None` once too much is spent.
    pub fn spend(&self, amount: usize) -> Option<()> {
        let Unbooked(unbooked) = &self.unbooked[rayon::current_thread_index().unwrap_or(0) % self.unbooked.len()];
        if amount != 0 && unbooked.fetch_add(amount, Relaxed) + amount >= MOST_UNBOOKED {
            self.spent.fetch_add(unbooked.swap(0, Relaxed), Relaxed);
        }
        (self.spent.load(Relaxed) <= self.total).then_some(())
    }

    pub fn note_fault(&self) {
        self.spend(self.total / MOST_FAULTS);
    }

    pub fn check(&self) -> Result<()> {
        self.unbooked.iter().for_each(|Unbooked(it)| _ = self.spent.fetch_add(it.swap(0, Relaxed), Relaxed));
        ensure!(
            self.spend(0).is_some(),
            "it has hundreds of faults, or shares so much that reading it would take {SHARING_LIMIT} times its size"
        );
        Ok(())
    }
}
