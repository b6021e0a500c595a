//! Takes each function from its graph to patched bytes: chooses the instructions that move, emits their detours, and
//! writes the jumps to them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use object::elf as abi;

use super::asm::{Asm, B, IP0, IP1, UDF, X, aim};
use super::decode::may_mention;
use super::detour::{Detour, Window, loop_heads};
use super::thunks::Thunks;
use super::veneers::{self, Room};
use crate::model::function::Address;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId, PerNode, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::job::{Job, Outcome, Target};
use crate::rewrite::native::text::Text;

const FEATURES: abi::GnuPropertyType = abi::GNU_PROPERTY_AARCH64_FEATURE_1_AND;
const BRANCH_TARGETS: u32 = 1;
const GUARDED_STACK: u32 = 4;

struct Patcher<'a, 't, 'i> {
    job: &'a Job<'a>,
    asm: Asm<'t>,
    image: &'a mut Image<'i>,
    thunks: Thunks,
    room: Room,
    /// Whether some `ret` no longer pairs with a call.
    unpaired_return: bool,
}

pub fn instrument(job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome> {
    let mut asm = Asm { text };
    let thunks = Thunks::emit(&mut asm, &job.probes)?;
    let mut outcome = Outcome { sample: thunks.sample(&mut asm, &job.probes)?, ..Outcome::default() };
    let mut patcher = Patcher { job, asm, image, thunks, room: Room::default(), unpaired_return: false };
    let whole = |target: &Target| job.graph(target);
    job.for_each_graph(whole, |target, graph| {
        let planned = graph.and_then(|graph| {
            let words = words_of(job, &graph);
            Ok((patcher.windows(&graph, &words)?, words, graph))
        });
        match planned {
            Ok((windows, words, graph)) => patcher.apply(target, &graph, &words, &windows)?,
            Err(reason) => outcome.skip(target, reason),
        }
        Ok(())
    })?;
    if patcher.unpaired_return && patcher.image.withdraw_feature(FEATURES, GUARDED_STACK) {
        outcome
            .warnings
            .push("the output is not marked for a guarded control stack, which some probes rule out".to_owned());
    }
    Ok(outcome)
}

fn words_of(job: &Job, graph: &Graph) -> PerNode<u32> {
    let read = |address| job.program.code.elf.read_array(address).map_or(0, u32::from_le_bytes);
    graph.nodes.iter().map(|node| read(node.instruction.address)).collect()
}

impl Patcher<'_, '_, '_> {
    /// The runs that move, the entry's first. An error is the reason to skip the function.
    fn windows(&mut self, graph: &Graph, words: &PerNode<u32>) -> Result<Vec<Window>> {
        let exits = self.job.probes.exit.is_some();
        let others = graph.find(|node| node.role != Role::Plain).filter(|&n| match graph.nodes[n].role {
            _ if n == graph.start => false,
            Role::Loop => true,
            Role::Exit | Role::MaybeExit if exits => true,
            Role::MaybeExit | Role::Dispatch => !loop_heads(graph, words, n).is_empty(),
            _ => false,
        });
        let sites: Vec<NodeId> = std::iter::once(graph.start).chain(others).collect();
        let mut taken: BTreeSet<NodeId> = sites.iter().copied().collect();
        let mut windows = Vec::new();
        for site in sites {
            let at = graph.nodes[site].instruction.address;
            ensure!(graph.nodes[site].instruction.movable, "its instruction at {at} needs a probe but cannot be moved");
            let mut window = Window { nodes: site..site + 1, veneer: None, scratch: None };
            if !veneers::is_near(at, self.asm.here()) {
                window.veneer = self.room.take(at, self.job.program, self.image)?;
                if window.veneer.is_none() {
                    window.nodes = veneers::widen(graph, site, &|n| taken.contains(&n)).with_context(|| {
                        format!("the added code is out of reach from {at}, and no far jump fits near it")
                    })?;
                    window.veneer = Some(graph.nodes[window.nodes.start].instruction.address);
                    taken.extend(NodeId::each(window.nodes.clone()));
                }
            }
            window.scratch = scratch(graph, words, &window);
            let last = graph.nodes[window.nodes.end - 1].instruction;
            let goes_far = match last.flow {
                Flow::Return | Flow::IndirectJump => false,
                _ => last.target().into_iter().chain([at]).any(|to| !veneers::is_near(self.asm.here(), to)),
            };
            ensure!(
                !goes_far || window.scratch.is_some(),
                "no register is free at {at} for a far jump from the added code"
            );
            self.unpaired_return |= goes_far || last.is_call();
            windows.push(window);
        }
        Ok(windows)
    }

    fn apply(&mut self, target: &Target, graph: &Graph, words: &PerNode<u32>, windows: &[Window]) -> Result<()> {
        let begin = self.asm.here();
        // A debugger puts a second breakpoint for the function here, where it does no harm.
        self.asm.emit([UDF]);
        let mut detour = Detour {
            asm: &mut self.asm,
            thunks: &self.thunks,
            target,
            graph,
            words,
            exits: self.job.probes.exit.is_some(),
            guarded_pages: self.job.program.code.elf.has_feature(FEATURES, BRANCH_TARGETS),
            past_probe: begin,
        };
        let starts = windows.iter().map(|window| detour.emit(window)).collect::<Result<Vec<Address>>>()?;
        self.asm.text.end_detour(target.body, begin);
        for (window, start) in windows.iter().zip(starts) {
            let at = graph.nodes[window.nodes.start].instruction.address;
            self.image.patch(at, &aim(B, at, window.veneer.unwrap_or(start))?.to_le_bytes())?;
            if let Some(veneer) = window.veneer {
                veneers::write(veneer, start, graph.row(window.nodes.start), self.asm.text, self.image)?;
            }
        }
        Ok(())
    }
}

/// A register that holds nothing when a window's detour ends. `x16` and `x17` hold nothing at a function's entry or
/// across a direct tail call, since a linker may put its own veneer there.
fn scratch(graph: &Graph, words: &PerNode<u32>, window: &Window) -> Option<X> {
    let last = graph.nodes[window.nodes.end - 1];
    let since_free = match last.instruction.flow {
        Flow::Jump(_) if last.role == Role::Exit => &[][..],
        _ if window.nodes.start == graph.start => &words[window.nodes.clone()].raw,
        _ => &words.raw,
    };
    [IP0, IP1].into_iter().find(|&register| !since_free.iter().any(|&word| may_mention(word, register)))
}
