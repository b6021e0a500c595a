//! How often each jump and call of a function was taken, where the counts of its blocks fix that.

use super::BlockCounts;
use crate::analyse::report::totals::Count;
use crate::model::blocks::Block;
use crate::model::flow::{ControlFlow, Transfer, TransferKind};
use crate::model::function::Address;

/// A way that was taken, from the last instruction of a block.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Address,
    pub to: Address,
    pub count: u64,
    pub is_call: bool,
}

/// What is known of the ways into one block.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    /// Its count, less the edges that are known.
    unexplained: Count,
    /// Whether a jump names it, and so every tool takes it for the start of a block.
    is_target: bool,
    /// The instruction before it, if that runs on into it or is a call, and how often that ran.
    before: Option<(Transfer, Count)>,
}

struct Solver<'a> {
    blocks: &'a [Block],
    arrivals: Vec<Arrivals>,
    edges: Vec<Edge>,
}

impl BlockCounts {
    /// `calls` are the function's own. Control that merely runs on is an edge only where a jump arrives too.
    pub fn edges(&self, flow: &ControlFlow, calls: Count) -> Vec<Edge> {
        let blocks = self.blocks_of(flow.function);
        let arrivals = blocks.iter().map(|block| Arrivals { unexplained: self.count(block), ..Arrivals::default() });
        let mut solver = Solver { blocks, arrivals: arrivals.collect(), edges: Vec::new() };
        solver.explain(flow.main_part.start, calls);
        let mut computed_jumps = Vec::new();
        for &transfer in &flow.transfers {
            let Some(block) = solver.index_of(transfer.address).map(|index| &blocks[index]) else { continue };
            let (count, next) = (self.count(block), block.range().end);
            match (transfer.kind, transfer.target) {
                (TransferKind::Jump, None) => computed_jumps.push((transfer.address, count)),
                (TransferKind::Jump, Some(target)) => solver.jump(transfer.address, target, count),
                (TransferKind::Branch, target) => {
                    let ways = self.ways(block);
                    solver.jump(transfer.address, target.unwrap_or(next), ways.map(|[taken, _]| taken));
                    solver.jump(transfer.address, next, ways.map(|[_, not_taken]| not_taken));
                }
                (TransferKind::Call | TransferKind::RunsOn, target) => {
                    target.into_iter().for_each(|target| solver.add(transfer.address, target, count, true));
                    solver.at(next).into_iter().for_each(|arrivals| arrivals.before = Some((transfer, count)));
                }
            }
        }
        solver.run_on();
        solver.dispatch(computed_jumps);
        solver.edges
    }
}

impl Solver<'_> {
    fn index_of(&self, address: Address) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.range().end <= address);
        self.blocks.get(index).filter(|block| block.address <= address).map(|_| index)
    }

    fn at(&mut self, start: Address) -> Option<&mut Arrivals> {
        let index = self.index_of(start).filter(|&index| self.blocks[index].address == start)?;
        Some(&mut self.arrivals[index])
    }

    fn explain(&mut self, start: Address, count: Count) {
        if let Some(arrivals) = self.at(start) {
            arrivals.unexplained = arrivals.unexplained.zip(count).map(|(left, count)| left.saturating_sub(count));
        }
    }

    fn add(&mut self, from: Address, to: Address, count: Count, is_call: bool) {
        self.edges.extend(count.filter(|&count| count > 0).map(|count| Edge { from, to, count, is_call }));
    }

    fn jump(&mut self, from: Address, to: Address, count: Count) {
        self.explain(to, count);
        self.at(to).into_iter().for_each(|arrivals| arrivals.is_target = true);
        self.add(from, to, count, false);
    }

    /// A call need not return, so what follows it is entered from there as often as nothing else explains.
    fn run_on(&mut self) {
        for index in 0..self.blocks.len() {
            let Arrivals { unexplained, is_target, before: Some((last, ran)) } = self.arrivals[index] else { continue };
            let count = match last.kind {
                TransferKind::Call => unexplained.zip(ran).map(|(left, ran)| left.min(ran)),
                _ => ran,
            };
            let start = self.blocks[index].address;
            self.explain(start, count);
            if is_target || self.arrivals[index].unexplained > Some(0) {
                self.add(last.address, start, count, false);
            }
        }
    }

    /// What is still unexplained came through a jump table, if only one computed jump ran and the sums agree.
    fn dispatch(&mut self, mut jumps: Vec<(Address, Count)>) {
        jumps.retain(|&(_, count)| count != Some(0));
        let unexplained = self.arrivals.iter().filter_map(|arrivals| arrivals.unexplained).map(u128::from);
        if let [(from, Some(count))] = jumps[..]
            && unexplained.sum::<u128>() == count.into()
        {
            for index in 0..self.blocks.len() {
                self.add(from, self.blocks[index].address, self.arrivals[index].unexplained, false);
            }
        }
    }
}
