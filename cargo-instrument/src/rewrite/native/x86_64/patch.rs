//! Takes each function from its graph to patched bytes: finds room, emits its detour, and writes the patch sites.
//!
//! Most functions fit at once. The rest wait until all spare bytes are known, and may then move a call or have a
//! neighbour make room.

use anyhow::{Result, anyhow};
use foldhash::HashSet;
use iced_x86::{Code, Instruction};
use object::elf as abi;

use super::asm::{self, Asm, JUMP, short_reach};
use super::breakpoint;
use super::checkpoints::Checkpoints;
use super::detour::{Detour, Emitted, MOST_COMPARISONS};
use super::lines::{self, Copier};
use super::patch_sites::{Allowed, Arrangement, Solver, Stuck, can_retarget};
use super::redirect;
use super::thunks::Thunks;
use crate::model::function::{Address, FunctionId};
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::checkpoints;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, Node, NodeId, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::job::{Job, Outcome, Target};
use crate::rewrite::native::lines::Numbering;
use crate::rewrite::native::space::Space;
use crate::rewrite::native::text::Text;
use crate::rewrite::native::unwind::Borrowed;

const FEATURES: abi::GnuPropertyType = abi::GNU_PROPERTY_X86_FEATURE_1_AND;
const BRANCH_TRACKING: u32 = 1;
const SHADOW_STACK: u32 = 2;

const LONGEST_INSTRUCTION: usize = 15;

struct Patcher<'a, 't, 'i> {
    job: &'a Job<'a>,
    asm: Asm<'t>,
    image: &'a mut Image<'i>,
    thunks: Thunks,
    spare: Space,
    /// The instructions that have moved or changed.
    touched: HashSet<Address>,
    /// The entries of the functions that are waiting, skipped or copied whole, which must not lend their bytes.
    unsettled: HashSet<Address>,
    /// The kinds of control-flow protection that the patches break.
    ruled_out: u32,
}

pub fn instrument(job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome> {
    let mut asm = Asm::new(text);
    let thunks = Thunks::emit(&mut asm, &job.probes)?;
    let empty_functions = thunks.empty_functions(&mut asm, &job.probes)?;
    let mut outcome = Outcome { empty_functions, ..Outcome::default() };
    outcome.moved = redirect::one_byte_functions(job, &thunks, &mut asm, image)?;

    let mut patcher = Patcher {
        job,
        asm,
        image,
        thunks,
        spare: unclaimed_padding(job),
        touched: HashSet::default(),
        unsettled: HashSet::default(),
        ruled_out: 0,
    };
    let redirected: HashSet<_> = outcome.moved.iter().map(|(id, _)| *id).collect();
    let waiting = match job.numbering {
        Some(numbering) => patcher.copy_all(numbering, &redirected, &mut outcome)?,
        None => patcher.try_all(&redirected, &mut outcome)?,
    };
    for target in waiting {
        if let Err(reason) = patcher.instrument_at_any_cost(target)? {
            outcome.skip(target, reason);
        }
    }
    let mut emitter = Checkpoints { asm: &mut patcher.asm, image: patcher.image, thunks: &patcher.thunks };
    checkpoints::place(job, &mut emitter, &mut outcome)?;
    for (feature, name) in [(BRANCH_TRACKING, "indirect branch tracking"), (SHADOW_STACK, "shadow stacks")] {
        if patcher.ruled_out & feature != 0 && patcher.image.withdraw_feature(FEATURES, feature) {
            outcome.warnings.push(format!("the output is not marked for {name}, which a probe had to rule out to fit"));
        }
    }
    Ok(outcome)
}

/// The padding after the functions that get no probe.
fn unclaimed_padding(job: &Job) -> Space {
    let claimed: HashSet<Address> =
        job.targets.iter().flat_map(|target| &target.body.parts).map(|part| part.end).collect();
    let mut space = Space::default();
    let padding = job.program.survey.padding.iter().filter(|(start, _)| !claimed.contains(start));
    padding.for_each(|(&start, &end)| space.add(start..end));
    space
}

impl<'a> Patcher<'a, '_, '_> {
    /// Patches the functions that fit at no cost, and returns the rest.
    fn try_all(&mut self, redirected: &HashSet<FunctionId>, outcome: &mut Outcome) -> Result<Vec<&'a Target<'a>>> {
        let (job, mut waiting) = (self.job, Vec::new());
        let first_try = |target: &Target| {
            let graph = match job.probes.exit {
                Some(_) => job.graph(target),
                None => Graph::for_entry(job.program, target.body),
            };
            graph.map(|graph| breakpoint::start_after_push(graph, &job.program.code))
        };
        job.for_each_graph(first_try, |target, graph| {
            match graph {
                _ if redirected.contains(&target.identity.id) => return Ok(()),
                Ok(graph) if self.try_function(target, &graph, false)?.is_ok() => return Ok(()),
                Ok(_) => waiting.push(target),
                Err(reason) => outcome.skip(target, reason),
            }
            self.unsettled.insert(target.body.entry);
            Ok(())
        })?;
        Ok(waiting)
    }

    /// Copies each function with probes in its blocks. Returns those that can at best have their calls counted.
    fn copy_all(
        &mut self,
        numbering: &Numbering,
        redirected: &HashSet<FunctionId>,
        outcome: &mut Outcome,
    ) -> Result<Vec<&'a Target<'a>>> {
        let (job, mut waiting) = (self.job, Vec::new());
        let mut copier = Copier::new(job.program);
        let study = |target: &Target| lines::study(job.program, numbering, target);
        job.for_each_graph(study, |target, studied| {
            let (body, output) = (target.body, (&mut self.asm, &mut *self.image, &mut self.spare));
            match studied {
                Ok(studied) if redirected.contains(&body.id) => copier.add_uncopied(body.id, &studied),
                Ok(mut studied) => {
                    if !copier.copy(body, &mut studied, &self.thunks, output)? {
                        copier.add_uncopied(body.id, &studied);
                        waiting.push(target);
                    }
                }
                Err(reason) => outcome.skip(target, reason),
            }
            self.unsettled.insert(body.entry);
            Ok(())
        })?;
        copier.skip_needless_checks(self.image)?;
        self.ruled_out |= if copier.moved_a_call { SHADOW_STACK } else { 0 };
        outcome.blocks = copier.blocks;
        Ok(waiting)
    }

    /// Tries every way to make room, also the costly ones. The inner error is the reason to skip the function.
    fn instrument_at_any_cost(&mut self, target: &Target) -> Result<Result<()>> {
        let mut graph = match self.job.graph(target) {
            Ok(graph) => breakpoint::start_after_push(graph, &self.job.program.code),
            Err(reason) => return Ok(Err(reason)),
        };
        loop {
            let stuck = match self.try_function(target, &graph, true)? {
                Ok(()) => {
                    self.unsettled.remove(&target.body.entry);
                    return Ok(Ok(()));
                }
                Err(stuck) => stuck,
            };
            if matches!(stuck, Stuck::NoTrampoline(at) if self.borrow_trampoline(at)?) {
                continue;
            }
            // A count matters more than a debugger's breakpoint.
            if graph.breakpoint.is_some() {
                graph = Graph { breakpoint: None, ..self.job.graph(target)? };
                continue;
            }
            // The last resort is to move `endbr64`: those inside the function first, then the one at its entry.
            let is_held =
                |node: &Node| node.instruction.flow == Flow::Marker && !node.instruction.movable && !node.fixed;
            let markers: Vec<NodeId> = graph.find(is_held).filter(|&n| n != graph.entry).collect();
            if !markers.is_empty() {
                markers.into_iter().for_each(|n| graph.nodes[n].instruction.movable = true);
                continue;
            }
            if graph.start != graph.entry && !graph.nodes[graph.entry..graph.start].iter().any(|node| node.fixed) {
                graph.start = graph.entry;
                graph.nodes[graph.entry].instruction.movable = true;
                continue;
            }
            return Ok(Err(match stuck {
                Stuck::Immovable(at) => anyhow!("its instruction at {at} needs a probe but cannot be moved"),
                Stuck::NoTrampoline(at) => anyhow!("no jump fits at {at}, and no spare bytes are near"),
                Stuck::NoRoom(at) if at == target.body.entry && target.body.parts[0].end == at + 1 => {
                    anyhow!("no jump fits in its one byte: link with `-Wl,-q` so that its callers can be redirected")
                }
                Stuck::NoRoom(at) => anyhow!("no jump fits at {at}"),
            }));
        }
    }

    fn try_function(&mut self, target: &Target, graph: &Graph, moving_calls: bool) -> Result<Result<(), Stuck>> {
        let padding = self.job.program.padding_after(target.body);
        let allowed = Allowed { moving_calls, padding: &padding, neighbours: &self.spare };
        let arrangement = match Solver::new(graph, allowed).solve(self.thunks.has_exit()) {
            Ok(arrangement) => arrangement,
            Err(stuck) => return Ok(Err(stuck)),
        };
        let unpatched_targets = unpatched_targets(graph, &arrangement);
        let jumps =
            arrangement.moved.iter().filter(|&&n| matches!(graph.nodes[n].role, Role::Dispatch | Role::MaybeExit));
        if jumps.count() * unpatched_targets.len() > MOST_COMPARISONS {
            return Ok(Err(Stuck::NoRoom(unpatched_targets[0].0)));
        }
        let probes = Some((&self.thunks, &target.identity));
        let flags_outlive = self.job.program.survey.flags_outlive.contains(&target.body.id);
        let detour = Detour { body: target.body, graph, unpatched_targets, probes, flags_outlive };
        let mut emitted = detour.emit(&arrangement.moved, &mut self.asm, self.image)?;
        self.retarget_branches(graph, &emitted)?;
        emitted.nodes.insert(graph.start, emitted.entry_probe);
        self.write_patches(graph, &arrangement, &emitted)?;
        Ok(Ok(()))
    }

    /// Points the long branches that stay at the new addresses of their targets.
    fn retarget_branches(&mut self, graph: &Graph, emitted: &Emitted) -> Result<()> {
        for (n, node) in graph.nodes.iter_enumerated() {
            let target = match node.role {
                Role::Inner(target) => target,
                Role::Loop => graph.start,
                _ => continue,
            };
            let stays = !emitted.nodes.contains_key(&n) && can_retarget(&node.instruction);
            if let Some(&address) = emitted.nodes.get(&target).filter(|_| stays) {
                let end = node.instruction.end();
                self.image.patch(end.offset(-4), &asm::displacement(end, address))?;
                self.touched.insert(node.instruction.address);
            }
        }
        Ok(())
    }

    fn write_patches(&mut self, graph: &Graph, arrangement: &Arrangement, emitted: &Emitted) -> Result<()> {
        let traps = [self.asm.encode(&Instruction::with(Code::Int3), Address(0))?[0]; LONGEST_INSTRUCTION];
        for instruction in arrangement.moved.iter().map(|&n| &graph.nodes[n].instruction) {
            self.image.patch(instruction.address, &traps[..instruction.length.into()])?;
            self.touched.insert(instruction.address);
            self.ruled_out |= match instruction.flow {
                Flow::Call(_) => SHADOW_STACK,
                Flow::Marker => BRANCH_TRACKING,
                _ => 0,
            };
        }
        arrangement.spare.ranges().filter(|free| free.end - free.start >= JUMP).for_each(|free| self.spare.add(free));
        for &(site, trampoline) in &arrangement.sites {
            let at = graph.nodes[site].instruction.address;
            self.write_jump(Code::Jmp_rel32_64, trampoline.unwrap_or(at), emitted.nodes[&site])?;
            if let Some(trampoline) = trampoline {
                self.write_jump(Code::Jmp_rel8_64, at, trampoline)?;
                self.spare.remove(&(trampoline..trampoline + JUMP));
                self.asm
                    .text
                    .borrowed
                    .push(Borrowed { range: trampoline..trampoline + JUMP, row: graph.row(site).cloned() });
            }
        }
        Ok(())
    }

    fn write_jump(&mut self, code: Code, at: Address, target: Address) -> Result<()> {
        self.image.patch(at, self.asm.encode(&Instruction::with_branch(code, target.0)?, at)?)
    }

    /// Moves a few instructions of a function near `from`, only to free some of its bytes.
    fn borrow_trampoline(&mut self, from: Address) -> Result<bool> {
        let (program, reach) = (self.job.program, short_reach(from));
        let after = program.bodies.raw.partition_point(|body| body.entry < reach.end);
        let is_near = |body: &&Body| body.parts.iter().any(|part| part.start < reach.end && part.end > reach.start);
        for body in program.bodies.raw[..after].iter().rev().take_while(is_near) {
            if self.unsettled.contains(&body.entry) || !self.job.may_change(body) {
                continue;
            }
            let Ok(graph) = Graph::build(program, body, false) else { continue };
            let allowed = Allowed { moving_calls: false, padding: &[], neighbours: &self.spare };
            let is_taken = |n: NodeId| self.touched.contains(&graph.nodes[n].instruction.address);
            let Some(run) = Solver::new(&graph, allowed).run_to_vacate(from, &is_taken) else { continue };
            let mut spare = Space::default();
            spare.add(graph.nodes[run.start].instruction.address + JUMP..graph.nodes[run.end - 1].instruction.end());
            let arrangement =
                Arrangement { moved: NodeId::each(run.clone()).collect(), sites: vec![(run.start, None)], spare };
            let detour =
                Detour { body, graph: &graph, unpatched_targets: Vec::new(), probes: None, flags_outlive: true };
            let emitted = detour.emit(&arrangement.moved, &mut self.asm, self.image)?;
            self.write_patches(&graph, &arrangement, &emitted)?;
            return Ok(true);
        }
        Ok(false)
    }
}

/// The addresses that an indirect jump must not go to any more, each with the node to go to instead.
fn unpatched_targets(graph: &Graph, arrangement: &Arrangement) -> Vec<(Address, NodeId)> {
    let is_patched =
        |n: NodeId| n != graph.start && arrangement.sites.binary_search_by_key(&n, |&(site, _)| site).is_ok();
    let lost = arrangement.moved.iter().copied().filter(|&n| graph.nodes[n].table_target && !is_patched(n));
    lost.map(|n| (graph.nodes[n].instruction.address, n)).collect()
}
