//! Takes each function from its graph to patched bytes: chooses the instructions that move, emits their detours, and
//! writes the jumps to them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use object::elf as abi;

use super::asm::{Asm, B, IP0, IP1, UDF, X, aim};
use super::blocks::{self, BlockProbes};
use super::checkpoints::Checkpoints;
use super::decode::may_mention;
use super::detour::{Detour, Window, loop_heads};
use super::thunks::Thunks;
use super::veneers::{self, Room};
use crate::model::function::Address;
use crate::rewrite::native::checkpoints;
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

/// How one function is to be changed.
struct Planned {
    graph: Graph,
    words: PerNode<u32>,
    blocks: BTreeMap<NodeId, BlockProbes>,
    windows: Vec<Window>,
}

pub fn instrument(job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome> {
    let mut asm = Asm { text };
    let thunks = Thunks::emit(&mut asm, &job.probes, job.numbering.is_some())?;
    let empty_functions = thunks.empty_functions(&mut asm, &job.probes)?;
    let mut outcome = Outcome { empty_functions, ..Outcome::default() };
    let mut patcher = Patcher { job, asm, image, thunks, room: Room::default(), unpaired_return: false };
    let study = |target: &Target| match job.numbering {
        Some(numbering) => numbering
            .divide(job.program, target.body, target.identity.counter)
            .map(|(graph, blocks)| (graph, Some(blocks))),
        None => job.graph(target).map(|graph| (graph, None)),
    };
    job.for_each_graph(study, |target, studied| {
        let planned = studied.and_then(|(graph, partition)| {
            let words = words_of(job, &graph);
            let mut blocks = partition.as_ref().map(|all| blocks::choose(&graph, &words, all)).unwrap_or_default();
            let windows = patcher.windows(&graph, &words, &mut blocks)?;
            if let Some(partition) = partition {
                let placed: HashSet<_> =
                    blocks.values().flat_map(BlockProbes::counters).chain([partition.calls]).collect();
                outcome.blocks.extend(partition.describe(&graph, target.body.id, |counter| !placed.contains(&counter)));
            }
            Ok(Planned { graph, words, blocks, windows })
        });
        match planned {
            Ok(planned) => patcher.apply(target, &planned)?,
            Err(reason) => outcome.skip(target, reason),
        }
        Ok(())
    })?;
    let mut emitter = Checkpoints { asm: &mut patcher.asm, image: patcher.image, thunks: &patcher.thunks };
    checkpoints::place(job, &mut emitter, &mut outcome)?;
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
    /// The runs that move, the entry's first. An error is the reason to skip the function. The probes of blocks for
    /// which there is no room are removed.
    fn windows(
        &mut self,
        graph: &Graph,
        words: &PerNode<u32>,
        blocks: &mut BTreeMap<NodeId, BlockProbes>,
    ) -> Result<Vec<Window>> {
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
        let mut windows =
            sites.into_iter().map(|site| self.window(graph, words, site, 0, &mut taken)).collect::<Result<Vec<_>>>()?;
        // A block without a probe is only unknown, so it must leave veneers for the entries and loops that are to come.
        let entry = graph.nodes[graph.entry].instruction.address;
        let done = self.job.targets.partition_point(|target| target.body.entry <= entry);
        let spared = 3 * (self.job.targets.len() - done) as u64;
        blocks.retain(|&site, _| {
            taken.contains(&site)
                || self.window(graph, words, site, spared, &mut taken).map(|window| windows.push(window)).is_ok()
        });
        Ok(windows)
    }

    /// Finds the run that moves for a probe at `site`, and adds its nodes to `taken`. It leaves room for `spared`
    /// veneers.
    fn window(
        &mut self,
        graph: &Graph,
        words: &PerNode<u32>,
        site: NodeId,
        spared: u64,
        taken: &mut BTreeSet<NodeId>,
    ) -> Result<Window> {
        let at = graph.nodes[site].instruction.address;
        ensure!(graph.nodes[site].instruction.movable, "its instruction at {at} needs a probe but cannot be moved");
        let mut window = Window { nodes: site..site + 1, veneer: None, scratch: None };
        if !veneers::is_near(at, self.asm.here()) {
            window.veneer = self.room.take(at, spared, self.job.program, self.image)?;
            if window.veneer.is_none() {
                window.nodes = veneers::widen(graph, site, &|n| taken.contains(&n)).with_context(|| {
                    format!("the added code is out of reach from {at}, and no far jump fits near it")
                })?;
                window.veneer = Some(graph.nodes[window.nodes.start].instruction.address);
            }
        }
        let last = graph.nodes[window.nodes.end - 1].instruction;
        let goes_far = match last.flow {
            Flow::Return | Flow::IndirectJump => false,
            _ => last.target().into_iter().chain([at]).any(|to| !veneers::is_near(self.asm.here(), to)),
        };
        window.scratch = goes_far.then(|| scratch(graph, words, &window)).flatten();
        ensure!(
            !goes_far || window.scratch.is_some(),
            "no register is free at {at} for a far jump from the added code"
        );
        self.unpaired_return |= goes_far || last.is_call();
        taken.extend(NodeId::each(window.nodes.clone()));
        Ok(window)
    }

    fn apply(&mut self, target: &Target, Planned { graph, words, blocks, windows }: &Planned) -> Result<()> {
        let begin = self.asm.here();
        // A debugger puts a second breakpoint for the function here, where it does no harm.
        self.asm.emit([UDF]);
        let mut detour = Detour {
            asm: &mut self.asm,
            thunks: &self.thunks,
            target,
            graph,
            words,
            blocks,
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
