//! Describes the added code, and builds the output's `.eh_frame` and `.eh_frame_hdr`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gimli::write::{self, CallFrameInstruction as Step, Expression};
use gimli::{DwEhPe, LittleEndian};

use super::{Cfa, Conventions, Frames, Row, Rule, b_key};
use crate::model::function::Address;

const RELATIVE: DwEhPe = DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);

/// Bytes of the original that now hold a jump on behalf of other code, and so need that code's row.
pub struct Borrowed {
    pub range: Range<Address>,
    pub row: Option<Row>,
}

/// Collects the rows of code as it is emitted.
pub struct NewFrames {
    conventions: Conventions,
    entries: Vec<Entry>,
    /// The row of the entry that is being written.
    current: Option<Row>,
}

struct Entry {
    range: Range<Address>,
    return_address: gimli::Register,
    b_key: bool,
    steps: Vec<(u32, Step)>,
}

pub struct Tables {
    pub frames: Vec<u8>,
    pub index_address: Address,
    pub index: Vec<u8>,
}

impl NewFrames {
    pub fn new(conventions: Conventions) -> Self {
        Self { conventions, entries: Vec::new(), current: None }
    }

    /// From `at` on, `row` holds with the stack pointer lowered by `pushed` more bytes. `None` leaves code undescribed.
    pub fn describe(&mut self, at: Address, row: Option<&Row>, pushed: i32) {
        let Some(row) = row else { return self.close(at) };
        if self.current.as_ref().is_some_and(|current| !current.shares_cie(row)) {
            self.close(at);
        }
        let mut current = self.current.take().unwrap_or_else(|| {
            let Row { return_address, b_key, .. } = *row;
            self.entries.push(Entry { range: at..at, return_address, b_key, steps: Vec::new() });
            Row { return_address, b_key, ..self.conventions.entry_row() }
        });
        let entry = self.entries.last_mut().expect("an entry is open");
        let offset = (at - entry.range.start) as u32;
        let mut step = |step| entry.steps.push((offset, step));
        let cfa = self.conventions.lowered(&row.cfa, pushed);
        match (&current.cfa, &cfa) {
            (old, new) if old == new => {}
            (Cfa::Register(old, _), Cfa::Register(new, size)) if old == new && *size >= 0 => {
                step(Step::CfaOffset(*size))
            }
            (_, Cfa::Register(base, size)) => step(Step::Cfa(*base, *size)),
            (_, Cfa::Expression(bytes)) => step(Step::CfaExpression(Expression::raw(bytes.clone()))),
        }
        current.cfa = cfa;
        if !Arc::ptr_eq(&current.rules, &row.rules) {
            for (register, rule) in current.rules.iter().filter(|(register, _)| row.rule(*register).is_none()) {
                step(if *rule == Rule::Signed { Step::NegateRaState } else { Step::Restore(*register) });
            }
            for (register, rule) in row.rules.iter().filter(|(register, rule)| current.rule(*register) != Some(rule)) {
                step(step_for(*register, rule));
            }
            current.rules.clone_from(&row.rules);
        }
        if current.arguments_size != row.arguments_size {
            step(Step::ArgsSize(row.arguments_size));
            current.arguments_size = row.arguments_size;
        }
        self.current = Some(current);
    }

    /// Ends the entry that is being written, if there is one.
    pub fn close(&mut self, at: Address) {
        if let (Some(_), Some(entry)) = (self.current.take(), self.entries.last_mut()) {
            entry.range.end = at;
            entry.steps.shrink_to_fit();
        }
    }

    /// The tables for `address`: the input's entries, the runtime's, and these.
    pub fn finish(
        mut self,
        input: &Frames,
        runtime: &Frames,
        borrowed: &[Borrowed],
        address: Address,
    ) -> Result<Tables> {
        let mut lenders: BTreeMap<usize, Vec<&Borrowed>> = BTreeMap::new();
        for loan in borrowed {
            match input.overlapping(loan.range.clone()).next() {
                Some((_, offset)) => lenders.entry(*offset).or_default().push(loan),
                None => {
                    self.describe(loan.range.start, loan.row.as_ref(), 0);
                    self.close(loan.range.end);
                }
            }
        }
        let mut frames = input.copy_to(address, &lenders.keys().copied().collect::<Vec<_>>())?;
        frames.extend(runtime.copy_to(address + frames.len() as u64, &[])?);

        let mut restated = Vec::new();
        for (offset, loans) in lenders {
            let old = input.fde(offset)?;
            restated.extend(
                self.restate(input.rows(&old, Address(old.end_address()))?, &loans).map(|entry| (entry, Some(offset))),
            );
        }
        let new = std::mem::take(&mut self.entries).into_iter().filter(|entry| !entry.range.is_empty());
        let (keyed, plain) = new.map(|entry| (entry, None)).chain(restated).partition(|(entry, _)| entry.b_key);
        frames.extend(self.encode(plain, input, address + frames.len() as u64)?);
        frames.extend(&*b_key::reveal(&self.encode(keyed, input, address + frames.len() as u64)?));
        frames.extend([0; 4]);

        let index_address = (address + frames.len() as u64).align_up(8);
        let index = search_table(&Frames::parse(&frames, address, self.conventions)?, index_address)?;
        Ok(Tables { frames, index_address, index })
    }

    /// Each entry comes with the offset of the input's that it replaces, if it does.
    fn encode(&self, entries: Vec<(Entry, Option<usize>)>, input: &Frames, origin: Address) -> Result<Vec<u8>> {
        // gimli takes relative pointers to count from the start of what it writes.
        let pointer = |target: Address| write::Address::Constant(target - origin);
        let mut table = write::FrameTable::default();
        for (entry, replaced) in entries {
            let mut cie = self.common_entry(entry.return_address);
            cie.signal_trampoline = entry.b_key;
            let mut fde = entry.encode(pointer);
            if let Some(old) = replaced.map(|offset| input.fde(offset)).transpose()? {
                let is_signal_frame = input.is_marked(&old, b'S');
                ensure!(!(is_signal_frame && cie.signal_trampoline), "a signal frame is signed with the B key");
                cie.signal_trampoline |= is_signal_frame;
                cie.personality = old.cie().personality().map(|routine| {
                    let indirect =
                        if matches!(routine, gimli::Pointer::Indirect(_)) { gimli::DW_EH_PE_indirect.0 } else { 0 };
                    (DwEhPe(RELATIVE.0 | indirect), pointer(Address(routine.pointer())))
                });
                fde.lsda = old.lsda().filter(|_| input.has_lsda(&old)).map(|table| pointer(Address(table.pointer())));
                cie.lsda_encoding = fde.lsda.map(|_| RELATIVE);
            }
            let cie = table.add_cie(cie);
            table.add_fde(cie, fde);
        }
        let mut written = write::EhFrame(write::EndianVec::new(LittleEndian));
        table.write_eh_frame(&mut written)?;
        Ok(written.0.into_vec())
    }

    /// An input entry's rows again, with those of the jumps that borrow its bytes.
    fn restate(&mut self, rows: Vec<(Range<Address>, Row)>, loans: &[&Borrowed]) -> Option<Entry> {
        let mut changes: Vec<Address> = rows.iter().map(|(range, _)| range.start).collect();
        changes.extend(loans.iter().flat_map(|loan| [loan.range.start, loan.range.end]));
        changes.sort_unstable();
        changes.dedup();
        let own = super::Description { rows, ..Default::default() };
        let end = own.rows.last().map_or(Address(0), |(range, _)| range.end);
        for at in changes.into_iter().filter(|&at| own.row_at(at).is_some()) {
            let lent = loans.iter().find(|loan| loan.range.contains(&at)).and_then(|loan| loan.row.as_ref());
            let own = own.row_at(at);
            let fits = |lent: &&Row| own.is_some_and(|own| own.shares_cie(lent));
            self.describe(at, lent.filter(fits).or(own), 0);
        }
        self.close(end);
        self.entries.pop()
    }

    fn common_entry(&self, return_address: gimli::Register) -> write::CommonInformationEntry {
        let Conventions { stack_pointer, pushed_by_call, .. } = self.conventions;
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
        // A factor of -1 can express every offset that the input's tables have.
        let mut cie = write::CommonInformationEntry::new(encoding, 1, -1, return_address);
        cie.fde_address_encoding = RELATIVE;
        cie.add_instruction(Step::Cfa(stack_pointer, pushed_by_call));
        for (register, rule) in self.conventions.entry_row().rules.iter() {
            cie.add_instruction(step_for(*register, rule));
        }
        cie
    }
}

impl Entry {
    fn encode(self, pointer: impl Fn(Address) -> write::Address) -> write::FrameDescriptionEntry {
        let length = (self.range.end - self.range.start) as u32;
        let mut fde = write::FrameDescriptionEntry::new(pointer(self.range.start), length);
        self.steps.into_iter().for_each(|(offset, step)| fde.add_instruction(offset, step));
        fde
    }
}

fn step_for(register: gimli::Register, rule: &Rule) -> Step {
    match rule {
        Rule::Undefined => Step::Undefined(register),
        Rule::Same => Step::SameValue(register),
        Rule::Stored(offset) => Step::Offset(register, *offset),
        Rule::Value(offset) => Step::ValOffset(register, *offset),
        Rule::InRegister(other) => Step::Register(register, *other),
        Rule::StoredAt(bytes) => Step::Expression(register, Expression::raw(bytes.clone())),
        Rule::Computed(bytes) => Step::ValExpression(register, Expression::raw(bytes.clone())),
        Rule::Signed => Step::NegateRaState,
    }
}

/// `.eh_frame_hdr`: the sorted table in which unwinders look an address up.
fn search_table(frames: &Frames, address: Address) -> Result<Vec<u8>> {
    let from_table = gimli::DW_EH_PE_datarel.0 | gimli::DW_EH_PE_sdata4.0;
    let distance = |target: Address, origin: Address| {
        let distance = i32::try_from(target.distance_from(origin));
        distance.map(i32::to_le_bytes).context("the new tables are more than 2 GiB from the code")
    };
    let mut table = vec![1, RELATIVE.0, gimli::DW_EH_PE_udata4.0, from_table];
    table.extend(distance(frames.address, address + 4)?);
    table.extend((frames.index.len() as u32).to_le_bytes());
    for (code, offset) in &frames.index {
        table.extend(distance(code.start, address)?);
        table.extend(distance(frames.address + *offset as u64, address)?);
    }
    Ok(table)
}
