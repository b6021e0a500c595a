//! Emits the copy of a function, with a probe in each block.

use std::collections::BTreeSet;

use anyhow::Result;
use iced_x86::Code;

use super::arrange::Arrangement;
use super::own_counters::{self, InUse};
use crate::model::blocks::CounterId;
use crate::model::function::Address;
use crate::rewrite::native::graph::{BasicBlock, Graph, Node, NodeId, Partition, PerNode};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::unwind::Row;
use crate::rewrite::native::x86_64::asm::Asm;
use crate::rewrite::native::x86_64::detour::Emitter;
use crate::rewrite::native::x86_64::patch_sites::can_retarget;
use crate::rewrite::native::x86_64::thunks::Thunks;
use crate::rewrite::native::x86_64::{CONVENTIONS, flags};

/// A function that is ready to be copied.
pub struct Function<'a> {
    pub graph: &'a Graph,
    pub partition: &'a Partition,
    pub live_flags: &'a PerNode<u32>,
    pub arrangement: &'a Arrangement,
    pub thunks: &'a Thunks,
}

/// Where the jump at a patch site may go.
#[derive(Clone, Copy)]
pub struct WayIn {
    pub checked: Address,
    /// Past the check of the thread's counters.
    pub unchecked: Address,
}

#[derive(Default)]
pub struct Copied {
    /// For each of the arrangement's patch sites.
    pub ways_in: Vec<(NodeId, WayIn)>,
    /// The calls that are to go to a stub, which counts their block.
    pub stubs: Vec<(NodeId, Address)>,
    /// The counters that got no probe.
    pub missing: BTreeSet<CounterId>,
}

#[derive(Clone, Copy, Default)]
struct Probes {
    before: Option<CounterId>,
    not_taken: Option<CounterId>,
}

/// A no-op of one byte may be a marker, at which a tracer puts its trap.
fn is_alignment(node: &Node) -> bool {
    node.instruction.flow == Flow::Filler && node.instruction.length > 1
}

impl Function<'_> {
    pub fn emit(&self, emitter: &mut Emitter) -> Result<Copied> {
        let graph = self.graph;
        let mut copied = Copied::default();
        let probes = self.choose_probes(&mut copied);
        let is_needed = self.needed_in_copy();
        let mut labels: PerNode<Address> = graph.nodes.iter().map(|node| node.instruction.address).collect();
        let mut is_open = false;
        let all = NodeId::each(graph.start..graph.nodes.len_idx()).chain(NodeId::each(NodeId::new(0)..graph.start));
        for n in all.filter(|&n| is_needed[n]) {
            let (node, row) = (&graph.nodes[n], graph.row(n));
            emitter.asm.text.stand_for(&node.instruction);
            labels[n] = self.emit_way_in(emitter.asm, n, is_open, &mut copied)?;
            if let Some(counter) = probes[n].before {
                self.count(emitter.asm, row, counter, self.live_flags[n])?;
            }
            let next = graph.next(n).filter(|&next| is_needed[next] && next != graph.start);
            emitter.asm.text.stand_for(&node.instruction);
            if !self.arrangement.placements[n].moves {
                emitter.asm.text.describe(row, 0);
                emitter.asm.jump(node.instruction.address)?;
            } else if !is_alignment(node) || next.is_none() {
                emitter.translate(n)?;
            }
            is_open = self.falls_on(n) && next.is_some();
            if let Some(counter) = probes[n].not_taken {
                self.count(emitter.asm, graph.row(n + 1), counter, self.live_flags[n + 1])?;
            }
        }
        for index in 0..copied.stubs.len() {
            let (call, counter) = (copied.stubs[index].0, self.counter_of(copied.stubs[index].0));
            copied.stubs[index].1 = self.emit_stub(emitter, call, counter)?;
        }
        emitter.bind_branches(|n| labels[n]);
        copied.ways_in.sort_unstable_by_key(|&(n, _)| n);
        Ok(copied)
    }

    fn counter_of(&self, n: NodeId) -> CounterId {
        let block = &self.partition.blocks[self.partition.blocks.partition_point(|block| block.last() < n)];
        block.counter.expect("only blocks with a counter get a stub")
    }

    /// Whether the copy of a node runs on into the copy of the next.
    fn falls_on(&self, n: NodeId) -> bool {
        let instruction = &self.graph.nodes[n].instruction;
        self.arrangement.placements[n].moves && instruction.falls_through() && !instruction.is_call()
    }

    /// The nodes that move, and those that stay and that the copy leads to.
    fn needed_in_copy(&self) -> PerNode<bool> {
        let graph = self.graph;
        let mut needed: PerNode<bool> = self.arrangement.placements.iter().map(|placement| placement.moves).collect();
        for n in graph.nodes.indices().filter(|&n| self.arrangement.placements[n].moves) {
            let next = graph.next(n).filter(|_| self.falls_on(n));
            for led_to in next.into_iter().chain(graph.nodes[n].role.inner_target()) {
                needed[led_to] = graph.nodes[led_to].reachable && !graph.nodes[led_to].is_entered_midway;
            }
        }
        needed
    }

    fn choose_probes(&self, copied: &mut Copied) -> PerNode<Probes> {
        let graph = self.graph;
        let mut probes: PerNode<Probes> = graph.nodes.iter().map(|_| Probes::default()).collect();
        for block in &self.partition.blocks {
            if let Some(counter) = block.counter.filter(|&counter| counter != self.partition.calls) {
                let end = &graph.nodes[block.last()].instruction;
                let ends_in_call =
                    end.is_call() && can_retarget(end) && graph.certain_nodes(block).any(|n| n == block.last());
                match self.node_for_probe(block) {
                    Some(n) => probes[n].before = Some(counter),
                    None if ends_in_call => copied.stubs.push((block.last(), Address(0))),
                    None => drop(copied.missing.insert(counter)),
                }
            }
            let next =
                graph.next(block.last()).filter(|&next| next != graph.start && !graph.nodes[next].is_entered_midway);
            match block.edge {
                Some(edge) if self.falls_on(block.last()) && next.is_some() => {
                    probes[block.last()].not_taken = Some(edge)
                }
                edge => copied.missing.extend(edge),
            }
        }
        probes
    }

    /// A node that every run of the block passes in the copy, if possible one at which the flags are free.
    fn node_for_probe(&self, block: &BasicBlock) -> Option<NodeId> {
        let placements = &self.arrangement.placements;
        let mut in_copy = self.graph.certain_nodes(block).filter(|&n| placements[n].moves || !placements[n].is_entered);
        in_copy.clone().find(|&n| self.live_flags[n] & self.changed_flags() == 0).or_else(|| in_copy.next())
    }

    fn changed_flags(&self) -> u32 {
        if self.thunks.own_shards().is_some() { own_counters::CHANGED } else { flags::STATUS }
    }

    /// Emits what goes before a node for control that comes from the input's code. Returns where the copy's own jumps
    /// to the node go. `is_open` says whether the code before runs on into this.
    fn emit_way_in(&self, asm: &mut Asm, n: NodeId, is_open: bool, copied: &mut Copied) -> Result<Address> {
        let (graph, placements) = (self.graph, &self.arrangement.placements);
        let (node, row, before) = (&graph.nodes[n], graph.row(n), graph.falls_from(n));
        let is_site = placements[n].moves && placements[n].is_entered;
        let after_system_call = before.is_some_and(|before| graph.nodes[before].instruction.is_system_call);
        // The jumps of a table come from the copy, on a thread that has been checked.
        let is_only_table_target =
            node.table_target && !node.pinned && before.is_none_or(|before| self.falls_on(before));
        let needs_check = after_system_call || (is_site && (n == graph.start || !is_only_table_target));
        let mut checked = None;
        if let Some(shards) = self.thunks.own_shards().filter(|_| needs_check) {
            asm.text.describe(row, 0);
            let over = is_open.then(|| asm.forward(Code::Jmp_rel32_64)).transpose()?;
            // A prologue that only pushes has put nothing in the red zone.
            let is_fresh = match n == graph.start {
                true => !graph.nodes[graph.entry..n].iter().any(|node| node.instruction.may_trap),
                false => !node.pinned && !node.table_target && graph.follows_call(n),
            };
            let start =
                own_counters::check(asm, row, shards, InUse { flags: self.live_flags[n] != 0, red_zone: !is_fresh })?;
            over.into_iter().for_each(|jump| asm.bind_to(jump, if after_system_call { start } else { asm.here() }));
            checked = Some(start);
        }
        let unchecked = asm.here();
        if is_site {
            copied.ways_in.push((n, WayIn { checked: checked.unwrap_or(unchecked), unchecked }));
        }
        if n == graph.start {
            self.count(asm, row, self.partition.calls, self.live_flags[n])?;
        }
        Ok(asm.here())
    }

    /// A stub runs as the callee's first instructions would.
    fn emit_stub(&self, emitter: &mut Emitter, call: NodeId, counter: CounterId) -> Result<Address> {
        let (row, live) = (CONVENTIONS.entry_row(), self.live_flags[call]);
        emitter.asm.text.stand_for(&self.graph.nodes[call].instruction);
        let start = match self.thunks.own_shards() {
            Some(shards) => {
                own_counters::check(emitter.asm, Some(&row), shards, InUse { flags: live != 0, red_zone: false })?
            }
            None => emitter.asm.here(),
        };
        self.count(emitter.asm, Some(&row), counter, live)?;
        emitter.jump_to_callee(call)?;
        Ok(start)
    }

    fn count(&self, asm: &mut Asm, row: Option<&Row>, counter: CounterId, live_flags: u32) -> Result<()> {
        let flags_are_live = live_flags & self.changed_flags() != 0;
        asm.text.describe(row, 0);
        match self.thunks.own_shards() {
            Some(shards) => own_counters::count(asm, row, shards, counter, flags_are_live),
            None => self.thunks.count_in_line(asm, row, counter, flags_are_live),
        }
    }
}
