//! Reaches the added code from more than 128 MiB away, as in a program with that much code or static data.
//!
//! A far jump takes four instructions. They go into padding or into the input's unwind tables, which the output no
//! longer uses. Where neither is near, they take the place of the instructions around the probe.

use std::ops::Range;

use anyhow::Result;

use super::CONVENTIONS;
use super::asm::{IP0, IP1, address_of, br, push};
use crate::model::function::Address;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::program::Program;
use crate::rewrite::native::space::Space;
use crate::rewrite::native::text::Text;
use crate::rewrite::native::unwind::{Borrowed, Row};

pub const INSTRUCTIONS: usize = 4;
const SIZE: u64 = 4 * INSTRUCTIONS as u64;
/// What a veneer leaves on the stack: `x16` and `x17`.
pub const PUSHED: i32 = 16;
const REACH: u64 = 128 << 20;

/// Whether `b` at one address reaches another, with a margin for the code that one function adds.
pub fn is_near(from: Address, to: Address) -> bool {
    to.distance_from(from).unsigned_abs() < REACH - (4 << 20)
}

/// The bytes that can hold veneers, found when the first is needed.
#[derive(Default)]
pub struct Room {
    space: Option<Space>,
    /// The veneers that still fit.
    left: u64,
}

impl Room {
    /// Takes room for one veneer, unless that would leave room for fewer than `spared`.
    pub fn take(
        &mut self,
        from: Address,
        spared: u64,
        program: &Program,
        image: &mut Image,
    ) -> Result<Option<Address>> {
        let space = match &mut self.space {
            Some(space) => space,
            None => {
                let space = self.space.insert(find_space(program, image)?);
                self.left = space.ranges().map(|free| (free.end - free.start) / SIZE).sum();
                space
            }
        };
        if self.left <= spared {
            return Ok(None);
        }
        let veneer = space.take(SIZE, Address(from.0.saturating_sub(REACH))..from + REACH);
        self.left -= u64::from(veneer.is_some());
        Ok(veneer.inspect(|&veneer| image.make_executable(veneer)))
    }
}

fn find_space(program: &Program, image: &mut Image) -> Result<Space> {
    let elf = &program.code.elf;
    let mut unused: Vec<Range<Address>> = program.survey.padding.iter().map(|(&start, &end)| start..end).collect();
    unused.extend(elf.section(".eh_frame_hdr").map(|section| section.range()));
    let frames = elf.section(".eh_frame").map(|section| section.range()).unwrap_or_default();
    // A static program registers the old entries from some point on, unless it finds their end mark there.
    let mut registered = Vec::new();
    for part in program.bodies.iter().flat_map(|body| &body.parts).filter(|_| elf.is_static()) {
        program.code.for_each(part.clone(), |instruction| {
            registered.extend(instruction.reference.address().filter(|address| frames.contains(address)));
        });
    }
    registered.sort_unstable();
    if !elf.is_static() || !registered.is_empty() || elf.section(".eh_frame_hdr").is_some() {
        let mut free = frames.start;
        for first in registered {
            image.patch(first, &[0; 4])?;
            unused.push(free..first);
            free = first + 4;
        }
        unused.push(free..frames.end);
    }
    let mut space = Space::default();
    for range in unused.into_iter().filter(|range| !elf.is_writable(range.start)) {
        let start = range.start.align_up(4);
        space.add(start..start + range.end.0.saturating_sub(start.0) / SIZE * SIZE);
    }
    Ok(space)
}

/// The instructions around a probe's that a veneer can replace: nothing else arrives among them, and none is taken.
pub fn widen(graph: &Graph, site: NodeId, is_taken: &dyn Fn(NodeId) -> bool) -> Option<Range<NodeId>> {
    let is_plain = |n: NodeId| {
        let instruction = &graph.nodes[n].instruction;
        n == site
            || (graph.nodes[n].reachable
                && instruction.movable
                && matches!(instruction.flow, Flow::Next | Flow::Filler)
                && !is_taken(n))
    };
    let is_joined = |n: NodeId| {
        let node = &graph.nodes[n];
        let entered = graph.nodes.iter().any(|other| other.role == Role::Inner(n));
        graph.falls_from(n).is_some() && !node.pinned && !node.table_target && Some(n) != graph.breakpoint && !entered
    };
    let run = match graph.nodes[site].instruction.flow {
        Flow::Next | Flow::Filler | Flow::Marker => site..site + INSTRUCTIONS,
        _ if site == graph.start => return None,
        _ => NodeId::new((site.index() + 1).checked_sub(INSTRUCTIONS)?)..site + 1,
    };
    let ids = NodeId::each(run.clone());
    (run.end <= graph.nodes.len() && ids.clone().all(is_plain) && ids.skip(1).all(is_joined)).then_some(run)
}

/// Writes a veneer, which runs with `row` as its frame.
pub fn write(at: Address, target: Address, row: Option<&Row>, text: &mut Text, image: &mut Image) -> Result<()> {
    let [page, offset] = address_of(IP0, at + 4, target)?;
    image.patch(at, [push(IP0, IP1, PUSHED), page, offset, br(IP0)].map(u32::to_le_bytes).as_flattened())?;
    let lowered = row.map(|row| Row { cfa: CONVENTIONS.lowered(&row.cfa, PUSHED), ..row.clone() });
    text.borrowed.push(Borrowed { range: at..at + 4, row: row.cloned() });
    text.borrowed.push(Borrowed { range: at + 4..at + SIZE, row: lowered });
    Ok(())
}
