//! Finds the padding between functions that never runs, and so can hold a jump.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::fixed::FixedCode;
use super::lookup::Lookup;
use super::mentions::{self, Mention, Mentions};
use crate::model::function::Address;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::{Flow, Instruction};
use crate::rewrite::native::unwind::Frames;

/// What a range of code between functions holds.
pub(super) struct Gap {
    range: Range<Address>,
    only_filler: bool,
    only_traps: bool,
    pub mentions: Vec<(Address, Mention)>,
}

impl Gap {
    pub fn examine(lookup: &Lookup, range: Range<Address>) -> Self {
        let mut gap = Self { range: range.clone(), only_filler: true, only_traps: true, mentions: Vec::new() };
        lookup.code.for_each(range, |instruction| {
            gap.only_filler &= instruction.is_filler();
            gap.only_traps &= instruction.flow == Flow::TrapFiller;
            gap.mentions.extend(mentions::by_instruction(lookup, instruction, instruction.target()));
        });
        gap
    }
}

/// The last instruction of each function's part, by the address at which the part ends.
pub(super) struct Endings<'a> {
    code: &'a Code<'a>,
    frames: &'a Frames<'a>,
    last: HashMap<Address, Instruction>,
}

impl<'a> Endings<'a> {
    pub fn new(code: &'a Code, frames: &'a Frames) -> Self {
        Self { code, frames, last: HashMap::default() }
    }

    pub fn extend(&mut self, endings: Vec<(Address, Instruction)>) {
        self.last.extend(endings);
    }

    /// Whether a part ends at `end`, and control cannot run on past it.
    fn stops_at(&self, end: Address) -> bool {
        let Self { code, frames, .. } = self;
        self.last.get(&end).is_some_and(|last| match last.flow {
            Flow::Data | Flow::Invalid => false,
            // A last call that is made with a frame open never returns: it would enter the next function so.
            Flow::Call(_) => frames.describe(&code.elf, &[last.range()], last.end()).is_ok_and(|description| {
                description.row_at(last.address).is_some_and(|row| row.cfa != code.isa.conventions().entry_cfa())
            }),
            _ => !last.falls_through(),
        })
    }
}

/// The padding that nothing runs into and nothing refers to, from start to end.
pub(super) fn unused(
    gaps: &[Gap],
    endings: &Endings,
    mentions: &Mentions,
    fixed: &FixedCode,
) -> BTreeMap<Address, Address> {
    let elf = &endings.code.elf;
    let dead = gaps.par_iter().filter(|gap| gap.only_traps || (gap.only_filler && endings.stops_at(gap.range.start)));
    let mut padding: Vec<Range<Address>> = dead.map(|gap| gap.range.clone()).collect();
    let between_sections = elf.code_sections().map(|section| elf.slack_after(section));
    padding.extend(between_sections.filter(|slack| !slack.is_empty() && endings.stops_at(slack.start)));
    padding.retain(|range| mentions.within(range.clone()).is_empty() && fixed.within(range.clone()).next().is_none());
    padding.into_iter().map(|range| (range.start, range.end)).collect()
}
