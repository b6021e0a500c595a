//! Finds the functions that symbols name.

use foldhash::HashSet;

use super::{Bodies, Body};
use crate::formats::elf::InUnit;
use crate::model::function::Address;
use crate::model::names::parent_of_part;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::elf::ADDED_CODE;
use crate::rewrite::native::unwind::Frames;

/// A body for each address that symbols name, split-off parts included. A part without code has an empty body.
pub(super) fn find<'a>(code: &Code<'a>, frames: &Frames) -> Bodies<'a> {
    let mut symbols = code.elf.function_symbols();
    symbols.retain(|(symbol, _)| {
        let section = &code.elf.sections[symbol.section.unwrap_or_default()];
        section.is_code() && section.name != ADDED_CODE.as_bytes()
    });
    let groups: Vec<_> = symbols.chunk_by(|a, b| a.0.address == b.0.address).collect();
    let mut bodies = Bodies::with_capacity(groups.len());
    for (n, group) in groups.iter().enumerate() {
        let (entry, next) = (group[0].0.address, groups.get(n + 1).copied().unwrap_or_default());
        if code.is_in_plt(entry) || group.iter().all(|(symbol, _)| is_stub(symbol.name, next)) {
            continue;
        }
        // An empty part has the address of whatever follows it.
        let is_empty = |(symbol, _): &InUnit| symbol.size == 0 && parent_of_part(symbol.name).is_some();
        let has_size = group.iter().any(|(symbol, _)| symbol.size != 0);
        let (empty, group): (Vec<InUnit>, Vec<InUnit>) = group.iter().partition(|symbol| has_size && is_empty(symbol));
        bodies.extend(empty.iter().map(|&symbol| named(&[symbol], entry)));

        let section_end = code.elf.sections[group[0].0.section.unwrap_or_default()].range().end;
        let limit = next.first().map_or(section_end, |(next, _)| next.address.min(section_end));
        let size = match group.iter().map(|(symbol, _)| symbol.size).max() {
            Some(size @ 1..) => size,
            _ => frames.end_of(entry).unwrap_or(limit).min(limit) - entry,
        };
        let flaw = (size > limit - entry).then_some("another function starts inside it");
        bodies.push(Body { flaw, ..named(&group, entry + size.min(limit - entry)) });
    }
    bodies
}

fn named<'a>(group: &[InUnit<'a, '_>], end: Address) -> Body<'a> {
    let (first, unit) = group[0];
    let mut seen = HashSet::default();
    let mut names: Vec<&[u8]> = group.iter().map(|(symbol, _)| symbol.unversioned_name()).collect();
    names.retain(|name| group.len() == 1 || seen.insert(*name));
    // Only a body with no other name is a part.
    if names.iter().any(|name| parent_of_part(name).is_none()) {
        names.retain(|name| parent_of_part(name).is_none());
    }
    Body { unit, ..Body::new(first.address..end, names.into_iter().map(Into::into).collect()) }
}

/// Whether a symbol names code that a tool put in to lead to a function. `next` are the symbols that follow it.
fn is_stub(name: &[u8], next: &[InUnit]) -> bool {
    let holds = |text: &[u8]| memchr::memmem::find(name, text).is_some();
    // The veneers of mold, GNU ld and lld, and the jump that BOLT leaves at a function's old address.
    let is_veneer = name.ends_with(b"$thunk")
        || (name.starts_with(b"__") && name.ends_with(b"_veneer"))
        || (name.starts_with(b"__AArch64") && holds(b"Thunk_"))
        || name.ends_with(b".org.0");
    // `-fsanitize=kcfi` puts the hash of a function's type in front of it, where its callers read it.
    let precedes = |function: &[u8]| next.iter().any(|(symbol, _)| symbol.name == function);
    is_veneer || name.strip_prefix(b"__cfi_").is_some_and(precedes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn veneers_are_stubs() {
        for stub in ["f$thunk", "__f_veneer", "__f_bti_veneer", "__AArch64ADRPThunk_f", "f.org.0"] {
            assert!(is_stub(stub.as_bytes(), &[]), "{stub}");
        }
        for function in ["polish_veneer", "__cfi_check", "_ZThn8_N1A1fEv"] {
            assert!(!is_stub(function.as_bytes(), &[]), "{function}");
        }
    }
}
