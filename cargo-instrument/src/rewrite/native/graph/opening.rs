//! An entry probe concerns only a function's first instructions, unless something later leads back to them. Most of
//! the code is in long functions, so a graph of just their opening saves most of the work.

use super::is_open_jump;
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::program::Program;

/// The bytes of an opening, and those of them that a probe's jump is likely to need.
const LENGTH: u64 = 64;
const NEEDED: u64 = 20;

pub(super) struct Opening {
    /// It holds the instructions that start before this.
    pub end: Address,
    /// The addresses in it that the rest of the function goes to.
    pub entered: Vec<Address>,
}

/// `None` unless all of the function's jumps can be seen, and each goes to the start of an instruction.
pub(super) fn find(program: &Program, body: &Body) -> Option<Opening> {
    let [whole] = &body.parts[..] else { return None };
    if body.size() < 2 * LENGTH || program.survey.fixed.in_function(body).next().is_some() {
        return None;
    }
    let mut opening = Opening { end: body.entry + LENGTH, entered: Vec::new() };
    let mut is_start = vec![false; body.size() as usize];
    let mut targets: Vec<Address> = program.survey.mentions_in(whole.clone()).iter().map(|&(at, _)| at).collect();
    for instruction in program.survey.listings[body.id].instructions() {
        if matches!(instruction.flow, Flow::Invalid | Flow::Data) || is_open_jump(program, &instruction) {
            return None;
        }
        is_start[(instruction.address - body.entry) as usize] = true;
        let Some(target) = instruction.target().filter(|target| whole.contains(target)) else { continue };
        if target < body.entry + NEEDED && !(instruction.is_call() && target == body.entry) {
            return None;
        }
        opening.entered.extend((target < opening.end && instruction.address >= opening.end).then_some(target));
        targets.push(target);
    }
    targets.iter().all(|&target| is_start[(target - body.entry) as usize]).then_some(opening)
}
