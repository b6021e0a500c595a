//! One pass over all of the code and data, to learn what refers into the middle of functions, which padding is free,
//! and each function's instructions and shape.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use object::elf as abi;
use rayon::prelude::*;

use super::bodies::Body;
use super::code::Code;
use super::instruction::{Flow, Instruction, Reference, mix};
use super::listing::Listing;
use super::unwind::Frames;
use crate::model::function::{Address, FunctionId, Shape};
use crate::model::names;

/// How an address in the code is referred to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    /// Code outside its function jumps to it or calls it.
    Entered,
    /// Code takes it, or a symbol names it.
    Named,
    /// Data holds it.
    Stored,
    /// Code reads the bytes there.
    Read,
}

pub struct Survey {
    /// In order of address. Of a function's entry only reads are listed.
    mentions: Vec<(Address, Mention)>,
    /// The padding that never runs, from the end of a function's part to the padding's end.
    pub padding: BTreeMap<Address, Address>,
    /// For each function.
    pub shapes: Vec<Shape>,
    /// For each function, starting at its entry.
    pub listings: Vec<Listing>,
    /// The functions after whose return a caller may read the flags.
    pub flags_outlive: HashSet<FunctionId>,
}

#[derive(Default)]
struct Findings {
    mentions: Vec<(Address, Mention)>,
    /// The last instruction of each part, apart from filler, by the part's end.
    endings: Vec<(Address, Instruction)>,
    shape: Shape,
    listing: Listing,
    /// The callees after whose return it reads the flags.
    flags_read: Vec<Called>,
}

enum Called {
    Function(FunctionId),
    /// Through a pointer.
    Any,
}

struct Surveyor<'a> {
    code: &'a Code<'a>,
    bodies: &'a [Body<'a>],
    entries: HashMap<Address, FunctionId>,
    /// The functions that words of the GOT point to.
    slots: HashMap<Address, FunctionId>,
}

impl Survey {
    pub fn of(code: &Code, frames: &Frames, bodies: &[Body]) -> Self {
        let surveyor = Surveyor::new(code, bodies);
        let findings: Vec<Findings> = bodies.par_iter().map(|body| surveyor.examine(body)).collect();
        let mut mentions = surveyor.mentions_outside_code();
        let (mut endings, mut shapes, mut listings) = (HashMap::default(), Vec::new(), Vec::new());
        let mut flags_read = Vec::new();
        for found in findings {
            flags_read.extend(found.flags_read);
            mentions.extend(found.mentions);
            endings.extend(found.endings);
            shapes.push(found.shape);
            listings.push(found.listing);
        }
        let flags_outlive = with_callees(flags_read, &shapes);
        let is_closed = |end: Address| endings.get(&end).is_some_and(|last| ends_flow(code, frames, last));

        let examine_gap = |gap: Range<Address>| {
            let (mut all_filler, mut all_traps, mut mentions) = (true, true, Vec::new());
            code.for_each(gap.clone(), |instruction| {
                all_filler &= instruction.is_filler();
                all_traps &= instruction.flow == Flow::TrapFiller;
                mentions.extend(surveyor.mention(instruction, instruction.target()));
            });
            ((all_traps || (all_filler && is_closed(gap.start))).then_some((gap.start, gap.end)), mentions)
        };
        let (padding, in_gaps): (Vec<_>, Vec<_>) = gaps(code, bodies).into_par_iter().map(examine_gap).unzip();
        mentions.extend(in_gaps.into_iter().flatten());
        let mut padding: BTreeMap<_, _> = padding.into_iter().flatten().collect();
        for slack in code.elf.code_sections().map(|section| code.elf.slack_after(section)) {
            if !slack.is_empty() && is_closed(slack.start) {
                padding.insert(slack.start, slack.end);
            }
        }
        mentions.sort_unstable();
        mentions.dedup();
        let mut survey = Self { mentions, padding: BTreeMap::new(), shapes, listings, flags_outlive };
        padding.retain(|&start, end| survey.mentions_in(start..*end).is_empty());
        survey.padding = padding;
        survey
    }

    pub fn mentions_in(&self, range: Range<Address>) -> &[(Address, Mention)] {
        let from = |address| self.mentions.partition_point(|(mentioned, _)| *mentioned < address);
        &self.mentions[from(range.start)..from(range.end)]
    }
}

/// The functions that are called, and all that they call in turn.
fn with_callees(called: Vec<Called>, shapes: &[Shape]) -> HashSet<FunctionId> {
    let (mut pending, mut all) = (Vec::new(), HashSet::default());
    for called in called {
        match called {
            Called::Function(id) => pending.push(id),
            Called::Any => return (0..).map(FunctionId).take(shapes.len()).collect(),
        }
    }
    while let Some(id) = pending.pop() {
        if all.insert(id) {
            pending.extend(&shapes[id.0 as usize].callees);
        }
    }
    all
}

/// Whether control cannot run on past the last instruction of a part.
fn ends_flow(code: &Code, frames: &Frames, last: &Instruction) -> bool {
    match last.flow {
        Flow::Data | Flow::Invalid => false,
        // A call that returned here would enter the next function with this one's frame still open.
        Flow::Call(_) => frames.describe(&code.elf, &[last.range()], last.end()).is_ok_and(|description| {
            description.row_at(last.address).is_some_and(|row| row.cfa != code.isa.conventions().entry_cfa())
        }),
        _ => !last.falls_through(),
    }
}

impl<'a> Surveyor<'a> {
    fn new(code: &'a Code, bodies: &'a [Body]) -> Self {
        let entries: HashMap<_, _> = bodies.iter().map(|body| (body.entry, body.id)).collect();
        let slots =
            code.got_slots().filter_map(|slot| Some((slot, *entries.get(&code.elf.pointer_at(slot)?)?))).collect();
        Self { code, bodies, entries, slots }
    }

    fn examine(&self, body: &Body) -> Findings {
        let mut found = Findings { listing: Listing::for_bytes(body.size()), ..Findings::default() };
        let own_first = body.parts.iter().filter(|part| part.start == body.entry);
        for part in own_first.chain(body.parts.iter().filter(|part| part.start != body.entry)) {
            let (mut last, mut call) = (None, None);
            self.code.for_each(part.clone(), |instruction| {
                let leaves_to = instruction.target().filter(|&target| !body.contains(target));
                if leaves_to.is_some() && self.erratum_patch(instruction.address).is_some() {
                    // It stands for the instruction that the linker moved, and is no tail call.
                    found.listing.push(&Instruction::new(instruction.address, instruction.length, Flow::Next));
                } else {
                    found.listing.push(instruction);
                }
                found.mentions.extend(self.mention(instruction, leaves_to));
                if instruction.reads_callee_flags {
                    found.flags_read.extend(call.and_then(|call| self.callee(&call)));
                }
                if instruction.is_call() {
                    call = Some(*instruction);
                }
                if instruction.is_filler() {
                    return;
                }
                last = Some((instruction.address, instruction.length, instruction.flow));
                found.shape.hash = mix(found.shape.hash, instruction.shape);
                let target = if instruction.is_call() { instruction.target() } else { leaves_to };
                found.shape.callees.extend(match (target, instruction.reference) {
                    (None, Reference::Accesses(slot)) => self.slots.get(&slot),
                    (target, reference) => target.or(reference.address()).and_then(|entry| self.entries.get(&entry)),
                });
            });
            found
                .endings
                .extend(last.map(|(address, length, flow)| (part.end, Instruction::new(address, length, flow))));
        }
        found
    }

    /// The function whose first part holds an address.
    fn around(&self, address: Address) -> Option<&Body<'a>> {
        self.bodies[..self.bodies.partition_point(|body| body.entry <= address)]
            .last()
            .filter(|body| body.contains(address))
    }

    /// `None` for a call to another module, which may go through the loader and so keeps no flags.
    fn callee(&self, call: &Instruction) -> Option<Called> {
        match (call.target(), call.reference) {
            (Some(target), _) => self.around(target).map(|body| Called::Function(body.id)),
            (None, Reference::Accesses(slot)) if self.code.is_in_got(slot) => {
                self.slots.get(&slot).copied().map(Called::Function)
            }
            (None, _) => Some(Called::Any),
        }
    }

    /// The jump back from an erratum's patch of the instruction at `at`. A function that looks like one is none.
    fn erratum_patch(&self, at: Address) -> Option<Address> {
        let in_function = |back| self.around(back).is_some_and(|body| !names::is_erratum_patch(body.names[0]));
        self.code.isa.way_back(&self.code.elf, at).filter(|&back| !in_function(back))
    }

    /// `leaves_to` is the instruction's target, if that is outside its function.
    #[inline]
    fn mention(&self, instruction: &Instruction, leaves_to: Option<Address>) -> Option<(Address, Mention)> {
        let (address, how) = match (leaves_to, instruction.reference) {
            (Some(target), _) => {
                let patched = target.offset(-i64::from(instruction.length));
                let returns = self.erratum_patch(patched) == Some(instruction.address);
                (target, if returns { Mention::Named } else { Mention::Entered })
            }
            (_, Reference::Takes(address) | Reference::MayTake(address)) => (address, Mention::Named),
            (_, Reference::Accesses(address)) => (address, Mention::Read),
            (_, Reference::None) => return None,
        };
        let counts =
            self.code.span.contains(&address) && (how == Mention::Read || !self.entries.contains_key(&address));
        counts.then_some((address, how))
    }

    fn mentions_outside_code(&self) -> Vec<(Address, Mention)> {
        let elf = &self.code.elf;
        // Mapping symbols and the linker's marks of where sections end are no ways in.
        let labels = elf.symbols.iter().filter(|symbol| {
            symbol.kind == abi::STT_NOTYPE && symbol.section.is_some() && !symbol.name.starts_with(b"$")
        });
        let relocated = elf.dynamic.relocations.iter().filter_map(|relocation| elf.relative_target(relocation));
        // A program with fixed addresses has no relocations, so any word of its data may be a pointer.
        let data = elf.sections.iter().filter(|section| {
            elf.is_fixed() && section.is_loaded() && !section.is_code() && !section.name.starts_with(b".eh_frame")
        });
        let words = data.flat_map(|section| {
            let aligned =
                section.bytes.get((section.address.align_up(8) - section.address) as usize..).unwrap_or_default();
            aligned.as_chunks().0.iter().map(|word| Address(u64::from_le_bytes(*word)))
        });
        (labels.map(|symbol| (symbol.address, Mention::Named)))
            .chain(relocated.chain(words).map(|address| (address, Mention::Stored)))
            .filter(|(address, _)| self.code.span.contains(address) && !self.entries.contains_key(address))
            .collect()
    }
}

/// The code that belongs to no function.
pub fn gaps(code: &Code, bodies: &[Body]) -> Vec<Range<Address>> {
    let mut parts: Vec<&Range<Address>> = bodies.iter().flat_map(|body| &body.parts).collect();
    parts.sort_unstable_by_key(|part| part.start);
    let mut gaps = Vec::new();
    for section in code.elf.code_sections().map(|section| section.range()) {
        let mut at = section.start;
        let first = parts.partition_point(|part| part.start < section.start);
        for part in parts[first..].iter().take_while(|part| part.start < section.end) {
            gaps.push(at..part.start);
            at = part.end;
        }
        gaps.push(at..section.end);
    }
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
