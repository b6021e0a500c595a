//! Where control goes from a body. That shows which bodies are functions, and which function a part belongs to.

use super::Body;
use crate::model::function::Address;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::{Flow, Reference};
use crate::rewrite::native::unwind::Frames;

#[derive(Default)]
pub(super) struct Links {
    pub calls: Vec<Address>,
    /// The targets outside the body of its jumps.
    pub jumps: Vec<Address>,
    /// The targets outside the body of its conditional branches, and its landing pads there.
    pub branches: Vec<Address>,
    /// The addresses in other code that it computes.
    pub taken: Vec<Address>,
    pub has_indirect_jump: bool,
    /// Whether the unwind table shows a stack frame at its first instruction.
    pub starts_in_frame: bool,
}

impl Links {
    pub fn of(code: &Code, frames: &Frames, body: &Body) -> Self {
        let mut links = Self::default();
        for part in &body.parts {
            code.for_each(part.clone(), |instruction| {
                match instruction.flow {
                    Flow::Call(Some(target)) => links.calls.push(target),
                    Flow::Jump(target) if !body.contains(target) => links.jumps.push(target),
                    Flow::Branch(target) if !body.contains(target) => links.branches.push(target),
                    Flow::IndirectJump => links.has_indirect_jump = true,
                    _ => {}
                }
                if let Reference::Takes(address) | Reference::MayTake(address) = instruction.reference {
                    links.taken.extend((code.span.contains(&address) && !body.contains(address)).then_some(address));
                }
            });
        }
        // A table that cannot be read is reported when the function is rewritten.
        if let Ok(description) = frames.describe(&code.elf, &body.parts, body.entry + 1) {
            let frameless = code.isa.conventions().entry_cfa();
            links.starts_in_frame = description.row_at(body.entry).is_some_and(|row| row.cfa != frameless);
            links.branches.extend(description.landing_pads.into_iter().filter(|&pad| !body.contains(pad)));
        }
        links
    }

    /// Every address outside the body that control goes to without a call.
    pub fn leads_to(&self) -> impl Iterator<Item = Address> {
        self.jumps.iter().chain(&self.branches).copied()
    }
}
