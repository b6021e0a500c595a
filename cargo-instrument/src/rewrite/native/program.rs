//! Everything that is known about the input before any function is changed.

use std::ops::Range;

use foldhash::HashMap;

use super::bodies::{Bodies, Body};
use super::code::Code;
use super::survey::Survey;
use super::unwind::Frames;
use crate::model::function::Address;

/// An outline, and what decoding all of its code shows.
pub struct Program<'a> {
    pub code: Code<'a>,
    pub frames: Frames<'a>,
    pub bodies: Bodies<'a>,
    pub survey: Survey,
    /// By a function's entry, the address at which a debugger puts a breakpoint on it.
    pub prologue_ends: HashMap<Address, Address>,
}

impl Program<'_> {
    /// The padding after each part of a function.
    pub fn padding_after(&self, body: &Body) -> Vec<Range<Address>> {
        body.parts.iter().filter_map(|part| Some(part.end..*self.survey.padding.get(&part.end)?)).collect()
    }
}
