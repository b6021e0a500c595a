//! Compares two copies of one build, such as a stripped module and the one that has its names and DWARF. A tool that
//! strips a module may also shorten the numbers that the linker padded, so the copies' bytes need not be the same.

use anyhow::{Result, ensure};
use wasmparser::{FunctionBody, Operator};

use super::Outline;
use super::offsets::OffsetMap;

pub fn check_same_code(module: &Outline, copy: &Outline) -> Result<()> {
    let counts = |it: &Outline| (it.imported_functions.len(), it.bodies.len());
    ensure!(counts(module) == counts(copy), "it is not the same build: it has another number of functions");
    for (position, (one, other)) in module.bodies.iter().zip(&copy.bodies).enumerate() {
        let name = || copy.functions().swap_remove(position).symbol;
        ensure!(same_code(one, other)?, "it is not the same build: the code of `{}` differs", name());
    }
    Ok(())
}

fn same_code(one: &FunctionBody, other: &FunctionBody) -> Result<bool> {
    if one.as_bytes() == other.as_bytes() {
        return Ok(true);
    }
    let (mut one, mut other) = (one.get_operators_reader()?, other.get_operators_reader()?);
    while !one.eof() && !other.eof() {
        let same = match (one.read()?, other.read()?) {
            (Operator::BrTable { targets: one }, Operator::BrTable { targets: other }) => {
                one.default() == other.default() && one.targets().flatten().eq(other.targets().flatten())
            }
            (one, other) => one == other,
        };
        if !same {
            return Ok(false);
        }
    }
    Ok(one.eof() && other.eof())
}

/// Whether each function has the same offset in the code section, and the same size, in both.
pub fn have_same_layout(module: &Outline, copy: &Outline) -> bool {
    let [own, other] = [module, copy].map(|it| {
        let start = it.code_start() as usize;
        it.bodies.iter().map(move |body| (body.range().start - start, body.range().len()))
    });
    own.eq(other)
}

/// Where the instructions of `copy` are in `module`, which has the same code.
pub fn offsets_in(module: &Outline, copy: &Outline) -> OffsetMap {
    let end = copy.bodies.last().map_or(0, |last| last.range().end as u64 - copy.code_start());
    let mut moved = OffsetMap::new(end);
    let [old, new] = [copy, module].map(|it| {
        let start = it.code_start() as usize;
        let offsets = it.bodies.iter().flat_map(|body| {
            let operators = body.get_operators_reader().into_iter().flat_map(|reader| reader.into_iter_with_offsets());
            let instructions = operators.map_while(Result::ok).map(|(_, offset)| offset);
            [body.range().start].into_iter().chain(instructions).chain([body.range().end])
        });
        offsets.map(move |offset| (offset - start) as u32)
    });
    old.zip(new).for_each(|(old, new)| moved.add_run(old, new));
    moved
}
