//! Gives a wasm module's code its lines where its own DWARF does not: from another copy's DWARF, or from a source map.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use crate::formats::dwarf::CodeOrigins;
use crate::formats::wasm::component::{CoreModule, core_modules};
use crate::formats::wasm::offsets::OffsetMap;
use crate::formats::wasm::source_map::SourceMap;
use crate::formats::wasm::{Outline, copies};
use crate::model::function::{Address, Function, FunctionId};
use crate::model::source::builder::HostCode;
use crate::model::source::{CopyId, FileId, Line, Span, paths};

/// `origins` were read from the DWARF of `dwarf_file`, which is `module` or a copy of it.
pub fn complete(
    origins: &mut CodeOrigins,
    module: &[u8],
    functions: &[Function],
    dwarf_file: &[u8],
    source_map: Option<(&Path, &SourceMap)>,
) -> Result<()> {
    let (modules, mut first) = (core_modules(module)?, 0);
    for (module, CoreModule { outline: copy, .. }) in modules.iter().zip(core_modules(dwarf_file)?) {
        let own = first..first + module.outline.bodies.len();
        first = own.end;
        if !copy.bodies.is_empty() && !copies::have_same_layout(&module.outline, &copy) {
            move_to_module(origins, functions, own, &copies::offsets_in(&module.outline, &copy));
        }
    }
    if let (Some((path, map)), [module]) = (source_map.filter(|_| origins.builder.code.is_empty()), &modules[..]) {
        add_lines(origins, &module.outline, functions, path, map);
    }
    Ok(())
}

/// Blocks have the module's addresses, so the copy's must become those. `own` are the module's among `functions`.
fn move_to_module(origins: &mut CodeOrigins, functions: &[Function], own: Range<usize>, offsets: &OffsetMap) {
    let is_own = |host: FunctionId| functions[own.clone()].binary_search_by_key(&host, |function| function.id).is_ok();
    let moved = |address: Address| offsets.get(address.0).map_or(address, Address);
    origins.starts[own.clone()].iter_mut().for_each(|start| *start = moved(*start));
    for code in origins.builder.code.iter_mut().filter(|code| is_own(code.host)) {
        code.copies.iter_mut().for_each(|copy| copy.entry = copy.entry.map(moved));
        // A damaged line table can point into the middle of an instruction, where the map is out of order.
        let mut free = Address(0);
        code.spans.retain_mut(|span| {
            let start = moved(span.address).max(free);
            free = moved(span.end()).max(start);
            (span.address, span.size) = (start, (free - start) as u32);
            span.size > 0
        });
    }
}

/// A source map knows no functions, so each line belongs to the wasm function that holds its code.
fn add_lines(origins: &mut CodeOrigins, module: &Outline, functions: &[Function], path: &Path, map: &SourceMap) {
    let folder = path.parent().unwrap_or(path).to_string_lossy();
    let add_file = |source: &String| {
        let is_remote = source.contains("://") && !source.starts_with("file://");
        let path = if is_remote { source.clone() } else { paths::join(&folder, source.trim_start_matches("file://")) };
        FileId::new(origins.builder.files.insert_full(path).0)
    };
    let files: Vec<FileId> = map.sources.iter().map(add_file).collect();
    let code_start = module.code_start();
    for (function, body) in functions.iter().zip(&module.bodies) {
        let position = |offset: usize| map.mappings.partition_point(|mapping| mapping.offset < offset as u64);
        let mappings = &map.mappings[position(body.range().start)..position(body.range().end)];
        let ends = mappings.iter().skip(1).map(|next| next.offset).chain([body.range().end as u64]);
        let spans = mappings.iter().zip(ends).filter_map(|(mapping, end)| {
            let origin = mapping.origin.filter(|_| end > mapping.offset)?;
            let line = Some(Line { file: files[origin.source as usize], number: origin.line.saturating_add(1) });
            let span =
                Span::unlined(Address(mapping.offset - code_start), (end - mapping.offset) as u32, CopyId::new(0));
            Some(Span { line, is_statement: true, ..span })
        });
        origins.builder.code.push(HostCode { host: function.id, copies: Vec::new(), spans: spans.collect() });
    }
}
