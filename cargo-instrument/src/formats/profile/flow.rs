//! A catalog's section of control flow. docs/profile-format.md has its layout.

use anyhow::{Result, ensure};

use super::numbers::{Decoder, Encoder};
use crate::model::flow::{ControlFlow, Transfer, TransferKind};
use crate::model::function::{Address, FunctionId};

pub fn encode(flows: &[ControlFlow]) -> Vec<u8> {
    let (mut out, mut function, mut address) = (Encoder::default(), 0, 0);
    out.length(flows.len());
    for flow in flows {
        out.after(&mut function, flow.function.0);
        out.after(&mut address, flow.main_part.start.0);
        out.number(flow.main_part.end - flow.main_part.start);
        out.length(flow.transfers.len());
        for transfer in &flow.transfers {
            let jumps = matches!(transfer.kind, TransferKind::Jump | TransferKind::Branch);
            let has_two_ways = matches!(transfer.kind, TransferKind::Branch | TransferKind::Call);
            out.flags([jumps, has_two_ways, transfer.target.is_some()]);
            out.after(&mut address, transfer.address.0);
            transfer.target.into_iter().for_each(|target| out.after(&mut address.clone(), target.0));
        }
    }
    out.0
}

pub fn decode(bytes: &[u8]) -> Result<Vec<ControlFlow>> {
    let (mut function, mut address) = (0, 0);
    Decoder::run(bytes, |input| {
        input.list("function", |input, earlier: &[ControlFlow]| {
            let function = FunctionId(input.after(&mut function)?);
            ensure!(earlier.last().is_none_or(|last| last.function < function), "it is out of order");
            let start = Address(input.after(&mut address)?);
            let main_part = start..Address(start.0.saturating_add(input.number()?));
            let transfers = input.list("transfer", |input, _| {
                let [jumps, has_two_ways, has_target] = input.flags()?;
                let kind = match (jumps, has_two_ways) {
                    (false, false) => TransferKind::RunsOn,
                    (false, true) => TransferKind::Call,
                    (true, false) => TransferKind::Jump,
                    (true, true) => TransferKind::Branch,
                };
                let at = Address(input.after(&mut address)?);
                let target = has_target.then(|| input.after(&mut address.clone()).map(Address)).transpose()?;
                Ok(Transfer { address: at, kind, target })
            })?;
            Ok(ControlFlow { function, main_part, transfers })
        })
    })
}
