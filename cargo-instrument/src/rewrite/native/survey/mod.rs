//! Decodes all of the code once, and keeps what the later steps need: each function's instructions and shape, the
//! references into the middle of functions, the code that must not move, the padding that is free, and the flags that
//! callers rely on.

mod fixed;
mod flags;
mod lookup;
mod mentions;
mod padding;

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use index_vec::IndexVec;
use rayon::prelude::*;

use self::fixed::FixedCode;
pub use self::fixed::Kind as FixedKind;
use self::flags::FlagReads;
use self::lookup::Lookup;
pub use self::mentions::Mention;
use self::mentions::Mentions;
use self::padding::{Endings, Gap};
use super::bodies::{Bodies, Body, gaps};
use super::code::Code;
use super::instruction::{Flow, Instruction, mix};
use super::listing::Listing;
use super::unwind::Frames;
use crate::model::function::{Address, FunctionId, Shape};

pub struct Survey {
    mentions: Mentions,
    pub fixed: FixedCode,
    /// The padding that never runs: from the end of a function's part to the padding's end.
    pub padding: BTreeMap<Address, Address>,
    pub shapes: IndexVec<FunctionId, Shape>,
    /// Each starts at its function's entry.
    pub listings: IndexVec<FunctionId, Listing>,
    /// The functions after whose return a caller may read the flags.
    pub flags_outlive: HashSet<FunctionId>,
    /// Whether any instruction does: see [`Instruction::takes_segment`].
    pub takes_segments: bool,
}

/// What one function's code shows.
#[derive(Default)]
struct Findings {
    mentions: Vec<(Address, Mention)>,
    /// The addresses inside code that it computes, each with the instruction's own address.
    taken: Vec<(Address, Address)>,
    /// The end of each part, with its last instruction that is not filler.
    endings: Vec<(Address, Instruction)>,
    shape: Shape,
    listing: Listing,
    flag_reads: FlagReads,
    takes_segment: bool,
}

impl Survey {
    pub fn of(code: &Code, frames: &Frames, bodies: &Bodies) -> Self {
        let lookup = Lookup::new(code, bodies);
        let findings: Vec<Findings> = bodies.raw.par_iter().map(|body| examine(&lookup, body)).collect();
        let gaps: Vec<Gap> = gaps(code, bodies).into_par_iter().map(|gap| Gap::examine(&lookup, gap)).collect();

        let mut mentions = mentions::outside_code(&lookup);
        mentions.extend(gaps.iter().flat_map(|gap| &gap.mentions));
        let mut endings = Endings::new(code, frames);
        let (mut shapes, mut listings, mut flag_reads) = (IndexVec::new(), IndexVec::new(), Vec::new());
        let mut taken = Vec::new();
        let takes_segments = findings.iter().any(|found| found.takes_segment);
        for found in findings {
            taken.extend(found.taken);
            mentions.extend(found.mentions);
            endings.extend(found.endings);
            shapes.push(found.shape);
            listings.push(found.listing);
            flag_reads.push(found.flag_reads);
        }
        let mentions = Mentions::new(mentions);
        let fixed = fixed::find(&lookup, &taken);
        Self {
            padding: padding::unused(&gaps, &endings, &mentions, &fixed),
            flags_outlive: flags::read_after_return(flag_reads, &shapes),
            mentions,
            fixed,
            shapes,
            listings,
            takes_segments,
        }
    }

    /// The references to addresses in a range, in order of address. Of those to a function's entry, only reads count.
    pub fn mentions_in(&self, range: Range<Address>) -> &[(Address, Mention)] {
        self.mentions.within(range)
    }
}

fn examine(lookup: &Lookup, body: &Body) -> Findings {
    let mut found = Findings { listing: Listing::for_bytes(body.size()), ..Findings::default() };
    let entry_part = body.parts.iter().filter(|part| part.start == body.entry);
    for part in entry_part.chain(body.parts.iter().filter(|part| part.start != body.entry)) {
        let mut last = None;
        found.flag_reads.start_part();
        lookup.code.for_each(part.clone(), |instruction| {
            let leaves_to = instruction.target().filter(|&target| !body.contains(target));
            if leaves_to.is_some() && lookup.erratum_return(instruction.address).is_some() {
                // The jump stands for the instruction that the linker moved away. It is not a tail call.
                found.listing.push(&Instruction::new(instruction.address, instruction.length, Flow::Next));
            } else {
                found.listing.push(instruction);
            }
            if let Some((address, how)) = mentions::by_instruction(lookup, instruction, leaves_to) {
                // A jump to the function's end is never taken, so it does not enter another function's part there.
                let is_dead = how == Mention::Entered && body.ends_at(address) && lookup.starts_part(address);
                found.mentions.push((address, if is_dead { Mention::Named } else { how }));
                found.taken.extend((how == Mention::Named).then_some((address, instruction.address)));
            }
            found.flag_reads.visit(lookup, instruction);
            found.takes_segment |= instruction.takes_segment;
            if !instruction.is_filler() {
                last = Some((instruction.address, instruction.length, instruction.flow));
                found.shape.hash = mix(found.shape.hash, instruction.shape);
                found.shape.callees.extend(lookup.function_named_by(instruction, leaves_to));
            }
        });
        found.endings.extend(last.map(|(address, length, flow)| (part.end, Instruction::new(address, length, flow))));
    }
    found
}
