//! Instruments functions of one byte, in which no jump fits, by pointing every reference at a copy. Only the
//! relocations that `-Wl,-q` keeps show which numbers are references.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use object::elf as abi;

use super::asm::{Asm, displacement};
use super::decode::decoder;
use super::detour::Detour;
use super::patch_sites::can_retarget;
use super::thunks::Thunks;
use crate::formats::elf::Symbol;
use crate::model::function::{Address, FunctionId};
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::instruction::{Flow, Instruction, Reference};
use crate::rewrite::native::job::{Identity, Job};
use crate::rewrite::native::program::Program;

/// Something that holds a function's address.
#[derive(Clone, Copy)]
enum Use<'a> {
    /// The four bytes at the first address count from the second.
    Relative(Address, Address),
    Absolute32(Address),
    Pointer(Address),
    Export(&'a Symbol<'a>),
    /// Control gets there in a way that cannot be changed.
    Fixed,
}

/// Returns the functions that moved, with their new addresses.
pub fn one_byte_functions(
    job: &Job,
    thunks: &Thunks,
    asm: &mut Asm,
    image: &mut Image,
) -> Result<Vec<(FunctionId, Address)>> {
    let program = job.program;
    let elf = &program.code.elf;
    let is_cramped = |entry: Address| !program.survey.padding.contains_key(&(entry + 1));
    let tiny = job
        .targets
        .iter()
        .filter(|t| t.body.parts.len() == 1 && t.body.parts[0].end == t.body.entry + 1 && is_cramped(t.body.entry));
    let mut uses: BTreeMap<Address, Vec<Use>> = tiny.clone().map(|target| (target.body.entry, Vec::new())).collect();
    if uses.is_empty() || elf.section(".rela.text").is_none() {
        return Ok(Vec::new());
    }
    find_in_code(program, &mut uses);
    find_in_relocations(program, &mut uses);

    let mut moved = Vec::new();
    for target in tiny {
        let uses = &uses[&target.body.entry];
        let Ok(graph) = job.graph(target) else { continue };
        if graph.nodes[graph.entry].instruction.flow != Flow::Return
            || graph.nodes[graph.entry].fixed
            || uses.iter().any(|found| matches!(found, Use::Fixed))
        {
            continue;
        }
        // The copy becomes the function: hooks get its address, as the program does.
        let (begin, row) = (asm.here(), graph.row(graph.entry));
        asm.text.describe(row, 0);
        asm.emit(|a| a.endbr64())?;
        let to_probe = asm.forward(iced_x86::Code::Jmp_rel32_64)?;
        asm.text.end_routine(&target.body.names[0], begin);
        let identity = Identity { address: begin, ..target.identity };
        let detour = Detour {
            body: target.body,
            graph: &graph,
            unpatched_targets: Vec::new(),
            probes: Some((thunks, &identity)),
            flags_outlive: true,
        };
        let emitted = detour.emit(&BTreeSet::from([graph.entry]), asm, image)?;
        asm.bind_to(to_probe, emitted.entry_probe);
        for &found in uses {
            match found {
                Use::Relative(field, origin) => image.patch(field, &displacement(origin, begin))?,
                Use::Absolute32(field) => image.patch(field, &u32::try_from(begin.0)?.to_le_bytes())?,
                Use::Pointer(slot) => image.set_pointer(slot, begin)?,
                Use::Export(symbol) => image.set_symbol_address(symbol, begin),
                Use::Fixed => {}
            }
        }
        moved.push((target.identity.id, begin));
    }
    Ok(moved)
}

fn find_in_code(program: &Program, uses: &mut BTreeMap<Address, Vec<Use>>) {
    let code = &program.code;
    // The survey has seen which functions name one of them, so only those and the ones just before are decoded again.
    let is_wanted = |address: Address| uses.contains_key(&address);
    let related = program.bodies.iter().zip(&program.survey.shapes).filter(|(body, shape)| {
        body.parts.iter().any(|part| is_wanted(part.end))
            || shape.callees.iter().any(|id| is_wanted(program.bodies[*id].entry))
    });
    let parts: Vec<_> = related.flat_map(|(body, _)| body.parts.iter().cloned()).collect();
    for (&entry, all) in uses.iter_mut() {
        // A survey lists only the reads of an entry.
        all.extend(program.survey.mentions_in(entry..entry + 1).iter().map(|_| Use::Fixed));
    }
    let mut note =
        |address: Address, found: Use<'static>| uses.get_mut(&address).into_iter().for_each(|all| all.push(found));

    for range in parts.into_iter().chain(crate::rewrite::native::bodies::gaps(code, &program.bodies)) {
        let mut last = None;
        code.for_each(range.clone(), |instruction| {
            let end = instruction.end();
            match (instruction.target(), instruction.reference) {
                (Some(target), _) if can_retarget(instruction) => note(target, Use::Relative(end.offset(-4), end)),
                (Some(target), _) => note(target, Use::Fixed),
                (_, Reference::Takes(target)) => note(target, relative_field(program, instruction)),
                _ => {}
            }
            last = Some(*instruction);
        });
        let is_padding = program.survey.padding.contains_key(&range.start);
        if last.is_some_and(|last| last.falls_through() && !last.is_call() && !is_padding) {
            note(range.end, Use::Fixed);
        }
    }
}

fn relative_field(program: &Program, instruction: &Instruction) -> Use<'static> {
    program.code.elf.read(instruction.range()).map_or(Use::Fixed, |bytes| {
        let mut decoder = decoder(bytes, instruction.address);
        let raw = decoder.decode();
        Use::Relative(
            instruction.address + decoder.get_constant_offsets(&raw).displacement_offset() as u64,
            instruction.end(),
        )
    })
}

fn find_in_relocations<'a>(program: &'a Program, uses: &mut BTreeMap<Address, Vec<Use<'a>>>) {
    let elf = &program.code.elf;
    let mut note = |address: Address, found| uses.get_mut(&address).into_iter().for_each(|all| all.push(found));
    for table in elf.sections.iter().filter(|section| section.kind == abi::SHT_RELA && !section.is_loaded()) {
        let Some(section) = elf.sections.get(table.relocated_section()) else { continue };
        if !section.is_loaded() || section.name == b".eh_frame" {
            continue;
        }
        for relocation in table.relocations() {
            let Some(symbol) = elf.symbols.get(relocation.symbol) else { continue };
            let (slot, target) = (relocation.place, symbol.address.offset(relocation.addend));
            let holds = |address: Address| elf.read_array(slot) == Some((address.0 as u32).to_le_bytes());
            match relocation.kind {
                abi::R_X86_64_64 if elf.pointer_at(slot) == Some(target) => note(target, Use::Pointer(slot)),
                // A load from the GOT that the linker turned into a constant keeps its old type.
                _ if section.is_code() && elf.is_fixed() && holds(symbol.address) => {
                    note(symbol.address, Use::Absolute32(slot))
                }
                abi::R_X86_64_32 | abi::R_X86_64_32S => note(target, Use::Absolute32(slot)),
                // Where such a distance counts from is the program's secret.
                abi::R_X86_64_PC32 | abi::R_X86_64_PLT32 if !section.is_code() => note(symbol.address, Use::Fixed),
                abi::R_X86_64_GOTOFF64 | abi::R_X86_64_PC64 | abi::R_X86_64_PLTOFF64 => note(target, Use::Fixed),
                _ => {}
            }
        }
    }
    for slot in program.code.got_slots().chain(elf.dynamic.relocations.iter().map(|relocation| relocation.place)) {
        elf.pointer_at(slot).into_iter().for_each(|target| note(target, Use::Pointer(slot)));
    }
    for symbol in elf.dynamic.symbols.iter().filter(|symbol| symbol.section.is_some()) {
        note(symbol.address, Use::Export(symbol));
    }
    let tags = [abi::DT_INIT, abi::DT_FINI].map(|tag| elf.dynamic.value(tag).map(Address));
    elf.resolvers().chain(tags.into_iter().flatten()).for_each(|address| note(address, Use::Fixed));
}
