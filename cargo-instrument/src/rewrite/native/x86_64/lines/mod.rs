//! The `lines` probe. Blocks can be shorter than a jump, so they cannot each be patched where they are. Instead the
//! whole function is copied, with a probe in each block, and only its calls still run in the input's code.

mod arrange;
mod emit;
mod liveness;
mod own_counters;
mod prologue;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use iced_x86::{Code, Instruction};

use self::arrange::{Arrangement, PatchSite};
use self::emit::{Copied, Function};
use super::asm::{self, Asm, JUMP};
use super::detour::{Detour, Emitter, MOST_COMPARISONS};
use super::thunks::Thunks;
use crate::model::blocks::Block;
use crate::model::function::{Address, FunctionId};
use crate::rewrite::native::bodies::{self, Body};
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId, Partition, PerNode, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::job::Target;
use crate::rewrite::native::lines::Numbering;
use crate::rewrite::native::program::Program;
use crate::rewrite::native::space::Space;
use crate::rewrite::native::unwind::Borrowed;

/// What can be found out about a function without regard to the others.
pub struct Studied {
    graph: Graph,
    partition: Partition,
    live_flags: PerNode<u32>,
}

pub fn study(program: &Program, numbering: &Numbering, target: &Target) -> Result<Studied> {
    let (graph, partition) = numbering.divide(program, target.body, target.identity.counter)?;
    Ok(Studied { live_flags: liveness::live_flags(program, target.body, &graph), graph, partition })
}

pub struct Copier<'a> {
    program: &'a Program<'a>,
    pub blocks: Vec<Block>,
    /// Whether some call has moved, and so stores its return address by hand.
    pub moved_a_call: bool,
    /// The copies that return only from their own code, with the functions that they end by jumping to.
    tail_callees: HashMap<FunctionId, Vec<FunctionId>>,
    returns: Vec<Return>,
}

/// The jump that control takes when a known function returns.
struct Return {
    callee: FunctionId,
    jump: Address,
    unchecked: Address,
}

impl<'a> Copier<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, blocks: Vec::new(), moved_a_call: false, tail_callees: HashMap::default(), returns: Vec::new() }
    }

    /// Returns false, and changes nothing, if the function cannot be copied. `spare` has the bytes that other
    /// functions have left, and gets those that this one leaves.
    pub fn copy(
        &mut self,
        body: &Body,
        Studied { graph, partition, live_flags }: &mut Studied,
        thunks: &Thunks,
        (asm, image, spare): (&mut Asm, &mut Image, &mut Space),
    ) -> Result<bool> {
        // With `-fsplit-stack`, this returns to one byte past its return address.
        let grows_stack = |id: FunctionId| self.program.bodies[id].names[0].starts_with(b"__morestack");
        if self.program.survey.shapes[body.id].callees.iter().copied().any(grows_stack) {
            return Ok(false);
        }
        let (padding, start) = (self.program.padding_after(body), graph.start);
        let kept = graph.breakpoint.take().map(|breakpoint| prologue::keep_breakpoint(graph, partition, breakpoint));
        let arranged = kept.and_then(|kept| arrange::arrange(graph, kept, &padding, spare)).or_else(|| {
            // A count matters more than a debugger's breakpoint.
            graph.start = start;
            arrange::arrange(graph, start..start, &padding, spare)
        });
        let Some(arrangement) = arranged else { return Ok(false) };
        let (graph, partition, live_flags) = (&*graph, &*partition, &*live_flags);
        let placements = &arrangement.placements;
        let looked_up = graph.nodes.indices().filter(|&n| placements[n].is_looked_up && placements[n].moves);
        let unpatched_targets: Vec<_> = looked_up.map(|n| (graph.nodes[n].instruction.address, n)).collect();
        let jumps = graph.find(|node| matches!(node.role, Role::Dispatch | Role::MaybeExit)).count();
        if jumps * unpatched_targets.len() > MOST_COMPARISONS {
            return Ok(false);
        }
        let function = Function { graph, partition, live_flags, arrangement: &arrangement, thunks };
        // For a node that stays, the copy has a jump back to it.
        let is_in_copy = |n: NodeId| graph.nodes[n].reachable && !graph.nodes[n].is_entered_midway;
        let detour = Detour { body, graph, unpatched_targets, probes: None, flags_outlive: true };
        let copied = Emitter::run(&detour, &is_in_copy, asm, image, |emitter| function.emit(emitter))?;

        self.write_patches(graph, &arrangement, &copied, asm, image)?;
        for at in arrangement.sites.iter().filter_map(|site| site.trampoline) {
            spare.remove(&(at..at + JUMP));
        }
        let is_near_an_end =
            |at: Address| body.parts.iter().any(|part| at - part.start < 128 || part.end.distance_from(at) < 128);
        let lent = arrangement.spare.ranges().filter(|free| is_near_an_end(free.start) || is_near_an_end(free.end));
        lent.for_each(|free| spare.add(free));
        self.moved_a_call |=
            graph.nodes.iter().zip(placements).any(|(node, is)| is.moves && node.instruction.is_call());
        if let Some(callees) = self.ways_out(graph, &arrangement) {
            self.tail_callees.insert(body.id, callees);
        }
        self.blocks.extend(partition.describe(graph, body.id, |counter| copied.missing.contains(&counter)));
        Ok(true)
    }

    /// Lists the blocks of a function that got only a probe at its entry.
    pub fn add_uncopied(&mut self, id: FunctionId, Studied { graph, partition, .. }: &Studied) {
        self.blocks.extend(partition.describe(graph, id, |counter| counter != partition.calls));
    }

    fn write_patches(
        &mut self,
        graph: &Graph,
        arrangement: &Arrangement,
        copied: &Copied,
        asm: &mut Asm,
        image: &mut Image,
    ) -> Result<()> {
        for (&PatchSite { node, trampoline }, (_, way_in)) in arrangement.sites.iter().zip(&copied.ways_in) {
            let at = graph.nodes[node].instruction.address;
            let jump = trampoline.unwrap_or(at);
            image.patch(jump, asm.encode(&Instruction::with_branch(Code::Jmp_rel32_64, way_in.checked.0)?, jump)?)?;
            if trampoline.is_some() {
                image.patch(at, asm.encode(&Instruction::with_branch(Code::Jmp_rel8_64, jump.0)?, at)?)?;
                if graph.description.row_at(jump) != graph.row(node) {
                    asm.text.borrowed.push(Borrowed { range: jump..jump + JUMP, row: graph.row(node).cloned() });
                }
            }
            let is_only_returned_to = graph.follows_call(node) && !graph.nodes[node].pinned;
            if let Some(callee) = is_only_returned_to.then(|| self.callee(graph, node - 1)).flatten() {
                self.returns.push(Return { callee, jump, unchecked: way_in.unchecked });
            }
        }
        for &(call, stub) in &copied.stubs {
            let instruction = &graph.nodes[call].instruction;
            let at = instruction.end().offset(-(JUMP as i64));
            let nop = asm.encode(&Instruction::with(Code::Nopd), at)?[0];
            image.patch(instruction.address, &vec![nop; (at - instruction.address) as usize])?;
            image.patch(at, asm.encode(&Instruction::with_branch(Code::Call_rel32_64, stub.0)?, at)?)?;
        }
        Ok(())
    }

    /// The function of this file that a call or a jump goes to, directly or through the GOT.
    fn callee(&self, graph: &Graph, n: NodeId) -> Option<FunctionId> {
        bodies::starting_at(&self.program.bodies, self.program.code.destination(&graph.nodes[n].instruction)?)
    }

    /// The functions that it ends by jumping to, if it has no other way out than those and returns from its copy.
    fn ways_out(&self, graph: &Graph, arrangement: &Arrangement) -> Option<Vec<FunctionId>> {
        let mut callees = Vec::new();
        for n in graph.find(|_| true) {
            let node = &graph.nodes[n];
            let runs_on = node.instruction.falls_through() && graph.next(n).is_none() && !node.instruction.is_call();
            match (node.role, node.instruction.flow) {
                (Role::Exit, Flow::Return) if arrangement.placements[n].moves => {}
                (Role::Exit, _) => callees.push(self.callee(graph, n)?),
                (Role::MaybeExit, _) | (Role::Plain, Flow::Jump(_) | Flow::Branch(_)) => return None,
                _ if runs_on => return None,
                _ => {}
            }
        }
        Some(callees)
    }

    /// A copy has checked its thread's counters by the time it returns, so its caller need not check again.
    pub fn skip_needless_checks(&mut self, image: &mut Image) -> Result<()> {
        let mut tail_callers: HashMap<FunctionId, Vec<FunctionId>> = HashMap::default();
        for (&caller, callees) in &self.tail_callees {
            callees.iter().for_each(|&callee| tail_callers.entry(callee).or_default().push(caller));
        }
        let mut trusted: HashSet<FunctionId> = self.tail_callees.keys().copied().collect();
        let mut doubted: Vec<FunctionId> = tail_callers.keys().copied().filter(|id| !trusted.contains(id)).collect();
        while let Some(id) = doubted.pop() {
            doubted.extend(tail_callers.get(&id).into_iter().flatten().filter(|caller| trusted.remove(caller)));
        }
        for &Return { jump, unchecked, .. } in self.returns.iter().filter(|site| trusted.contains(&site.callee)) {
            image.patch(jump + 1, &asm::displacement(jump + JUMP, unchecked))?;
        }
        Ok(())
    }
}
