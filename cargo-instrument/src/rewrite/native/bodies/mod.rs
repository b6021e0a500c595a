//! Finds the functions of an ELF file. A function is an address: its symbols are aliases, and its `.cold` parts
//! belong to it.

mod anonymous;
mod links;
mod parts;
mod symbols;
mod undescribed;

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;
use index_vec::IndexVec;

use super::code::Code;
use super::unwind::Frames;
use crate::model::function::{Address, Function, FunctionId, Location};

/// In order of entry.
pub type Bodies<'a> = IndexVec<FunctionId, Body<'a>>;

pub struct Body<'a> {
    /// Its rank by entry.
    pub id: FunctionId,
    pub entry: Address,
    /// In order of address. They overlap no other function's.
    pub parts: Vec<Range<Address>>,
    /// The addresses of parts that the compiler named, but left without code.
    empty_parts: Vec<Address>,
    /// The preferred one first.
    pub names: Vec<Cow<'a, [u8]>>,
    /// The source file of a local symbol.
    unit: Option<&'a [u8]>,
    /// The reason to skip it, if its bounds are in doubt.
    pub flaw: Option<&'static str>,
}

impl<'a> Body<'a> {
    fn new(range: Range<Address>, names: Vec<Cow<'a, [u8]>>) -> Self {
        let (id, entry) = (FunctionId(0), range.start);
        Self { id, entry, parts: vec![range], empty_parts: Vec::new(), names, unit: None, flaw: None }
    }

    /// Whether one of its parts ends at an address. Compilers send paths that cannot be taken there.
    pub fn ends_at(&self, address: Address) -> bool {
        self.parts.iter().any(|part| part.end == address) || self.empty_parts.contains(&address)
    }

    pub fn contains(&self, address: Address) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.end - part.start).sum()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| **own == *name.as_bytes())
    }
}

pub fn find<'a>(code: &Code<'a>, frames: &Frames) -> Bodies<'a> {
    let mut bodies = symbols::find(code, frames);
    let owners = parts::owners_by_name(code, frames, &bodies);
    parts::join(&mut bodies, &owners);
    if !code.elf.has_local_symbols() {
        let owners = anonymous::add(code, frames, &mut bodies);
        parts::join(&mut bodies, &owners);
    }
    bodies.iter_mut_enumerated().for_each(|(id, body)| body.id = id);
    bodies
}

/// The functions in the terms that selection and the maps use.
pub fn describe(code: &Code, bodies: &Bodies) -> Vec<Function> {
    let text = |bytes: &[u8]| crate::model::names::from_bytes(bytes).into_owned();
    let exported = code.elf.dynamic.symbols.iter().filter(|symbol| symbol.is_function());
    let exported: HashSet<Address> = exported.map(|symbol| symbol.address).collect();
    let functions = bodies.iter().map(|body| Function {
        id: body.id,
        symbol: text(&body.names[0]),
        aliases: body.names[1..].iter().map(|name| text(name)).collect(),
        size: body.size(),
        location: Location::Native { address: body.entry },
        exported: exported.contains(&body.entry),
        unit: body.unit.map(text),
    });
    functions.collect()
}

/// The parts of all functions, in order of address.
pub fn all_parts(bodies: &Bodies) -> Vec<Range<Address>> {
    let mut parts: Vec<_> = bodies.iter().flat_map(|body| body.parts.iter().cloned()).collect();
    parts.sort_unstable_by_key(|part| part.start);
    parts
}

/// The ranges of code that belong to no function.
pub fn gaps(code: &Code, bodies: &Bodies) -> Vec<Range<Address>> {
    let parts = all_parts(bodies);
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

/// The function that starts at an address.
pub fn starting_at(bodies: &Bodies, address: Address) -> Option<FunctionId> {
    bodies.binary_search_by_key(&address, |body| body.entry).ok()
}
