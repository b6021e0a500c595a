//! The steps of a rewrite, in order: analyse, link the runtime, emit the probes, and assemble the file.

use anyhow::{Result, ensure};
use zerocopy::IntoBytes;

use super::elf::{self, Additions, Image, Layout};
use super::hazards::{self, Hazards};
use super::job::{Identity, Job, Label, Probes, Target};
use super::lines::{self, Numbering};
use super::outline::Decoded;
use super::probes::{self, IMPORT_SLOTS};
use super::profile::Shards;
use super::program::Program;
use super::runtime::Runtime;
use super::runtime::settings::{RelativePointer, Settings, chunk_use};
use super::text::Text;
use super::unwind::{Frames, NewFrames};
use super::{cpus, profile, reentry, startup};
use crate::formats::elf::usdt;
use crate::formats::profile::layout;
use crate::io::threads::beside;
use crate::model::function::Location;
use crate::model::plan::Plan;
use crate::model::probe::Probe;
use crate::rewrite::interface::{CatalogSource, DebugSource, Rewritten, Skip};

pub fn rewrite(decoded: Decoded, plan: &Plan, catalog: CatalogSource, debug: DebugSource) -> Result<Rewritten> {
    let Decoded { mut program, measures, has_debug_file } = decoded;
    hazards::check_file(&program.code.elf)?;
    let (elf, isa) = (&program.code.elf, cpus::of(&program.code.elf));
    let layout = Layout::new(elf, isa.page(), &|range| !program.survey.mentions_in(range).is_empty())?;
    ensure!(
        layout.start - program.code.span.start < 0x7000_0000,
        "this ELF file's static data ends about 2 GiB or more from its code, too far for a probe to jump: move the \
         largest arrays to the heap"
    );
    let counters = plan.selected().count() as u64;
    ensure!(
        counters + 1 < 1 << layout::FUNCTION_BITS,
        "{counters} functions are more than a profile holds: select fewer"
    );
    let numbering = measures.map(|measures| Numbering::of(&program, measures, plan)).transpose()?;
    let shards = match &numbering {
        Some(numbering) => Shards::new(numbering.counters.into(), lines::threads_can_own_shards(&program)),
        // The last counters belong to the empty functions.
        None => Shards::new(counters + 1 + u64::from(plan.options.probe == Probe::Time), false),
    };
    let object = crate::rewrite::runtime_object::for_target(isa.target())?;
    let arena_size = profile::arena_size(elf, &plan.options, shards.stride, isa.page());
    let (chunk_use, timing_size) =
        (profile::chunk_use(&plan.options), profile::timing_size(plan.options.probe, shards, isa.page()));
    let reserved =
        IMPORT_SLOTS + shards.stride + arena_size + if timing_size == 0 { 0 } else { isa.page() + timing_size };
    let mut runtime = Runtime::link(isa, &object, layout.start, reserved)?;
    let timing = probes::timing_memory(&runtime, shards, isa.page());
    let arena = runtime.reserved + (reserved - arena_size);
    let mut result = Rewritten::default();
    let mut imports = Vec::new();
    let mut probes = probes::choose(&program, &plan.options, shards, &runtime, &mut imports)?;
    let hazards = Hazards::of(elf, plan.options.probe);
    let targets = targets(&program, plan, &probes, &hazards, &mut runtime.text, &mut result.skipped);
    probes.drop_needless_guards(&targets);
    if chunk_use != chunk_use::NONE {
        probes.prepare_to_record(&program, &targets, counters as u32);
    }

    let mut image = Image::new(elf);
    let markers = usdt::markers(elf);
    runtime.text.followed.extend(markers.iter().map(|marker| (marker.address, marker.address)));
    let start = probes.counting.is_some().then(|| runtime.function("__instrument_start"));
    let ready = probes.calls().next().map(|_| runtime.function("__instrument_ready"));
    let starts = startup::install(
        elf,
        |routine, text| isa.emit_startup(routine, text),
        start,
        ready,
        &mut runtime.text,
        &mut image,
    )?;
    ensure!(
        starts || ready.is_none(),
        "this library has no initialiser to turn probes on: link it without `-nostartfiles`"
    );
    let job = Job { program: &program, targets, probes, hazards, numbering: numbering.as_ref() };
    let outcome = isa.instrument(&job, &mut runtime.text, &mut image)?;
    program.survey.listings = Default::default();
    image.move_markers(&markers, &runtime.text.followed);
    result.skipped.extend(outcome.skipped.into_iter().map(|skip| name_fixed_code(&program, skip)));
    result.skipped.sort_by_key(|skip| skip.function);
    if let Some(numbering) = numbering {
        result.blocks = numbering.complete(outcome.blocks, result.skipped.iter().map(|skip| skip.function), &program);
    }
    result.warnings.extend(outcome.warnings);
    result.warnings.extend(imports.iter().map(|import| {
        format!("`{}` is not defined in this file, so a linked or preloaded library must supply it", import.name)
    }));
    result.locations = program.bodies.iter().map(|body| Location::Native { address: body.entry }).collect();
    for (function, address) in outcome.moved {
        result.locations[function.0 as usize] = Location::Native { address };
    }

    let frames_start = runtime.text.here().align_up(layout.page);
    let runtime_frames = Frames::parse(&runtime.frames, runtime.frames_address, isa.conventions())?;
    let new_frames = std::mem::replace(&mut runtime.text.frames, NewFrames::new(isa.conventions()));
    let describe = || new_frames.finish(&program.frames, &runtime_frames, &runtime.text.borrowed, frames_start);
    let (catalog, (tables, extensions)) = beside(
        || {
            if start.is_some() {
                catalog(&result.skipped, &program.survey.shapes.raw, &result.blocks)
            } else {
                Vec::new()
            }
        },
        || beside(describe, || debug(&runtime.text.moved)),
    );
    let tables = tables?;
    let extensions = extensions.unwrap_or_else(|error| {
        result.warnings.push(format!("instructions that moved have no source lines: {error:#}"));
        Vec::new()
    });
    let constants_start = (tables.index_address + tables.index.len() as u64).align_up(8);
    let mut return_sites: Vec<u32> = outcome.return_sites.iter().map(|&site| (layout.start - site) as u32).collect();
    return_sites.sort_unstable();
    let catalog_start = constants_start + return_sites.as_bytes().len() as u64;
    let constants = [return_sites.as_bytes(), &catalog, plan.file_name.as_bytes(), &[0]].concat();
    let relative = |address| RelativePointer(address - layout.start);
    let header = profile::header(&plan.options, &catalog, shards);
    runtime.set(&Settings {
        header,
        build_key: profile::build_key(&plan.options, &header, &catalog),
        return_sites: relative(constants_start),
        return_site_count: return_sites.len() as u64,
        catalog: relative(catalog_start),
        name: relative(catalog_start + catalog.len() as u64),
        spare_shard: relative(runtime.reserved + IMPORT_SLOTS),
        empty_functions: [0, 1].map(|n| outcome.empty_functions.get(n).copied().map(relative).unwrap_or_default()),
        functions: counters,
        timing: relative(timing),
        arena: relative(arena),
        arena_size,
        chunk_use,
        min_ns: plan.options.trace_min_ns,
        has_own_shards: shards.are_own.into(),
        may_drop_privileges: profile::may_drop_privileges(elf).into(),
        has_thread_pointer: startup::has_thread_pointer(elf).into(),
    });
    // A debug file is found by the build id, and stays right for the output.
    if !has_debug_file && elf.has_local_symbols() && elf.debug_link().is_none() {
        image.renew_build_id(&runtime.text.bytes);
    }
    let Runtime { data, zeroed, text, .. } = runtime;
    result.contents = elf::finish(
        image,
        &layout,
        Additions {
            data,
            zeroed,
            code: (text.start, text.bytes),
            constants: (constants_start, constants),
            frames: (frames_start, tables.frames),
            frame_index: (tables.index_address, tables.index),
            symbols: &text.symbols,
            imports: &imports,
            extensions,
            strips: !plan.options.embed_names,
        },
    )?;
    result.shapes = program.survey.shapes.raw;
    Ok(result)
}

/// The selected functions that nothing rules out before their code is read.
fn targets<'a>(
    program: &'a Program,
    plan: &Plan,
    probes: &Probes,
    hazards: &Hazards,
    text: &mut Text,
    skipped: &mut Vec<Skip>,
) -> Vec<Target<'a>> {
    let in_data = plan.options.labels_in_data && plan.options.probe == Probe::Log;
    let labels: Vec<Label> = (plan.labels.iter().zip(0..))
        .map(|(name, id)| if in_data { Label::Text(text.add_string(name)) } else { Label::Id(id) })
        .collect();
    let not_reentrant = reentry::unsafe_callers(program, plan, probes);
    let mut targets = Vec::new();
    for ((entry, label), counter) in plan.selected().zip(0..) {
        let id = entry.function.id;
        let body = &program.bodies[id];
        let is_hook = probes.calls().any(|call| call.callee.is(body));
        let reason = is_hook.then_some("it is a hook, which the probes call").or_else(|| hazards.reason(body));
        match reason.or(not_reentrant.contains(&id).then_some(reentry::REASON)) {
            Some(reason) => skipped.push(Skip { function: id, reason: reason.to_owned() }),
            None => targets.push(Target {
                body,
                identity: Identity { id, address: body.entry, counter, label: labels[label.0 as usize] },
            }),
        }
    }
    targets
}

/// Adds the likely cause to the reason why a function could not be patched.
fn name_fixed_code(program: &Program, mut skip: Skip) -> Skip {
    if let Some(fixed) = program.survey.fixed.in_function(&program.bodies[skip.function]).next() {
        skip.reason += &format!("; `{}` names code in it that must stay where it is", fixed.table);
    }
    skip
}
