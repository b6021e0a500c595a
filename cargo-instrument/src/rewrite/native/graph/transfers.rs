//! Describes how a function's blocks end, for profiles that feed optimisers.

use super::{BasicBlock, Graph, Partition};
use crate::model::flow::{ControlFlow, Transfer, TransferKind};
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::Flow;

impl Partition {
    pub fn control_flow(&self, code: &Code, body: &Body, graph: &Graph) -> ControlFlow {
        let transfer = |block: &BasicBlock| {
            let last = &graph.nodes[block.last()].instruction;
            let (kind, target) = match last.flow {
                Flow::Next | Flow::Marker | Flow::Filler => (TransferKind::RunsOn, None),
                Flow::Jump(_) | Flow::IndirectJump => (TransferKind::Jump, code.destination(last)),
                Flow::Branch(target) => (TransferKind::Branch, Some(target)),
                Flow::Call(_) => (TransferKind::Call, code.destination(last)),
                Flow::TrapFiller | Flow::Return | Flow::Stop | Flow::Data | Flow::Invalid => return None,
            };
            Some(Transfer { address: last.address, kind, target })
        };
        let end = body.parts.iter().find(|part| part.contains(&body.entry)).map_or(body.entry, |part| part.end);
        let transfers = self.blocks.iter().filter_map(transfer).collect();
        ControlFlow { function: body.id, main_part: body.entry..end, transfers }
    }
}
