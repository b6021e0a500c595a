//! Finds the functions of an ELF file. A function is an address: its symbols are aliases, and its `.cold` parts
//! belong to it.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use object::elf as abi;

use super::code::Code;
use super::elf::ADDED_CODE;
use super::instruction::Flow;
use super::unwind::Frames;
use crate::formats::elf::Symbol;
use crate::model::function::{Address, Function, FunctionId, Location};

/// In order of entry.
pub type Bodies<'a> = IndexVec<FunctionId, Body<'a>>;

pub struct Body<'a> {
    /// Its rank by entry.
    pub id: FunctionId,
    pub entry: Address,
    /// In order of address. They overlap no other function's.
    pub parts: Vec<Range<Address>>,
    /// The preferred one first.
    pub names: Vec<&'a [u8]>,
    /// The source file of a local symbol.
    unit: Option<&'a [u8]>,
    /// The reason to skip it, if its bounds are in doubt.
    pub flaw: Option<&'static str>,
}

impl Body<'_> {
    pub fn contains(&self, address: Address) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.end - part.start).sum()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.contains(&name.as_bytes())
    }
}

pub fn find<'a>(code: &Code<'a>, frames: &Frames) -> Bodies<'a> {
    let symbols = function_symbols(code);
    let groups: Vec<_> = symbols.chunk_by(|a, b| a.0.address == b.0.address).collect();
    let mut bodies = Bodies::with_capacity(groups.len());
    for (n, group) in groups.iter().enumerate() {
        let (first, unit) = group[0];
        let entry = first.address;
        let section_end = code.elf.sections[first.section.unwrap_or_default()].range().end;
        let limit = groups.get(n + 1).map_or(section_end, |next| next[0].0.address.min(section_end));
        let size = match group.iter().map(|(symbol, _)| symbol.size).max() {
            Some(size @ 1..) => size,
            _ => frames.end_of(entry).unwrap_or(limit).min(limit) - entry,
        };
        let mut seen = HashSet::default();
        let names = group.iter().map(|(symbol, _)| unversioned(symbol.name));
        bodies.push(Body {
            id: FunctionId(0),
            entry,
            parts: std::iter::once(entry..entry + size.min(limit - entry)).collect(),
            names: names.filter(|name| group.len() == 1 || seen.insert(*name)).collect(),
            unit,
            flaw: (size > limit - entry).then_some("another function starts inside it"),
        });
    }
    let mut bodies = join_cold_parts(code, bodies);
    bodies.iter_mut().zip(0..).for_each(|(body, id)| body.id = FunctionId(id));
    bodies
}

/// The symbols that name code, each with its source file, by address and then by preference.
fn function_symbols<'a, 'b>(code: &'b Code<'a>) -> Vec<(&'b Symbol<'a>, Option<&'a [u8]>)> {
    let mut unit = Some(&[][..]);
    let mut symbols = Vec::new();
    for symbol in &code.elf.symbols {
        if symbol.kind == abi::STT_FILE {
            unit = Some(symbol.name);
        }
        let in_code = symbol.section.map(|index| &code.elf.sections[index]).is_some_and(|section| {
            section.is_code() && section.range().contains(&symbol.address) && section.name != ADDED_CODE.as_bytes()
        });
        if symbol.is_function() && in_code && !symbol.name.is_empty() {
            symbols.push((symbol, unit.filter(|_| symbol.binding == abi::STB_LOCAL)));
        }
    }
    symbols.sort_by_key(|(symbol, _)| {
        // Prefer `malloc` to `__libc_malloc`, and a resolver's own name to that of the function it resolves.
        let internal = symbol.name.starts_with(b"__") || symbol.name.ends_with(b".localalias");
        let resolved = symbol.kind == abi::STT_GNU_IFUNC;
        (symbol.address, resolved, internal, symbol.binding == abi::STB_LOCAL, symbol.name.len(), symbol.name)
    });
    symbols
}

fn unversioned(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).filter(|&at| at != 0).unwrap_or(name.len())]
}

/// The function that gcc's `f.cold` or `f.cold.N`, or LLVM's `f.eh` or `f.__part.N`, was split from.
fn parent_name(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match name[..name.len() - digits].strip_suffix(b".").filter(|_| digits != 0) {
        Some(stem) => stem.strip_suffix(b".cold").or_else(|| stem.strip_suffix(b".__part")),
        None => name.strip_suffix(b".cold").or_else(|| name.strip_suffix(b".eh")),
    }
}

fn join_cold_parts<'a>(code: &Code, mut bodies: Bodies<'a>) -> Bodies<'a> {
    // An empty part shares its address with the function after it. So a body is a part only if it has no other name.
    for body in bodies.iter_mut().filter(|body| body.names.iter().any(|name| parent_name(name).is_none())) {
        body.names.retain(|name| parent_name(name).is_none());
    }
    let parts: Vec<FunctionId> = bodies.indices().filter(|&n| parent_name(bodies[n].names[0]).is_some()).collect();
    if parts.is_empty() {
        return bodies;
    }
    let mut by_name: HashMap<&[u8], Vec<FunctionId>> = HashMap::default();
    for (n, body) in bodies.iter_enumerated().filter(|(_, body)| parent_name(body.names[0]).is_none()) {
        body.names.iter().for_each(|name| by_name.entry(name).or_default().push(n));
    }
    for part in parts {
        let named = bodies[part].names.iter().filter_map(|name| by_name.get(parent_name(name)?));
        let candidates: Vec<FunctionId> = named.flatten().copied().collect();
        match parent(code, &bodies, &bodies[part], &candidates) {
            Parent::Is(parent) => {
                let ranges = std::mem::take(&mut bodies[part].parts);
                bodies[parent].parts.extend(ranges);
                bodies[parent].parts.sort_by_key(|range| range.start);
            }
            Parent::CallsIt => {}
            Parent::Unknown => {
                bodies[part].flaw = Some("it is a split-off part of a function that cannot be identified")
            }
        }
    }
    bodies.retain(|body| !body.parts.is_empty());
    bodies
}

enum Parent {
    Is(FunctionId),
    /// LLVM also gives the name `f.cold.N` to real functions.
    CallsIt,
    Unknown,
}

/// Picks a part's function among those with the right name. Static functions of several files may share one.
fn parent(code: &Code, bodies: &Bodies, part: &Body, candidates: &[FunctionId]) -> Parent {
    let any_instruction = |body: &Body, wanted: &dyn Fn(Flow) -> bool| {
        body.parts.iter().any(|range| code.instructions(range.clone()).iter().any(|found| wanted(found.flow)))
    };
    let leads_into = |from: &Body, to: &Body| {
        any_instruction(from, &|flow| matches!(flow, Flow::Jump(target) | Flow::Branch(target) if to.contains(target)))
    };
    let numbered = part.names[0].last().is_some_and(u8::is_ascii_digit);
    if numbered && candidates.iter().any(|&n| any_instruction(&bodies[n], &|flow| flow == Flow::Call(Some(part.entry))))
    {
        return Parent::CallsIt;
    }
    let only = |fits: &dyn Fn(&Body) -> bool| {
        let mut fitting = candidates.iter().copied().filter(|&n| fits(&bodies[n]));
        fitting.next().filter(|&first| fitting.all(|other| other == first))
    };
    only(&|_| true)
        .or_else(|| only(&|body| leads_into(body, part)))
        .or_else(|| only(&|body| body.unit == part.unit))
        .or_else(|| only(&|body| body.unit.is_none() && !candidates.iter().any(|&n| bodies[n].unit == part.unit)))
        .map_or(Parent::Unknown, Parent::Is)
}

/// The functions in the terms that selection and the maps use.
pub fn describe(code: &Code, bodies: &Bodies) -> Vec<Function> {
    let text = |bytes: &[u8]| crate::model::names::from_bytes(bytes).into_owned();
    let exported = code.elf.dynamic.symbols.iter().filter(|symbol| symbol.is_function());
    let exported: HashSet<Address> = exported.map(|symbol| symbol.address).collect();
    let functions = bodies.iter().map(|body| Function {
        id: body.id,
        symbol: text(body.names[0]),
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

/// The function that starts at an address.
pub fn starting_at(bodies: &Bodies, address: Address) -> Option<FunctionId> {
    bodies.binary_search_by_key(&address, |body| body.entry).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_named_after_its_function() {
        for part in ["f.cold", "f.cold.12", "f.eh", "f.__part.3"] {
            assert_eq!(parent_name(part.as_bytes()), Some(&b"f"[..]), "{part}");
        }
        assert_eq!(parent_name(b"f.isra.0.cold"), Some(&b"f.isra.0"[..]));
    }

    #[test]
    fn a_clone_is_not_a_part() {
        for function in ["f", "f.part.0", "f.constprop.1", "f.cold.", "f.cold1", "cold", "7"] {
            assert_eq!(parent_name(function.as_bytes()), None, "{function}");
        }
    }

    #[test]
    fn a_version_is_not_part_of_a_name() {
        assert_eq!(unversioned(b"memcpy@@GLIBC_2.14"), b"memcpy");
        assert_eq!(unversioned(b"@odd"), b"@odd");
    }
}
