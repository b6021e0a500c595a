//! The code of the probes: the short sequences at each site, and the routines that they share.

use anyhow::Result;
use gimli::AArch64;

use super::CONVENTIONS;
use super::asm::Access::{Load, Store};
use super::asm::*;
use super::decode::may_change_vectors;
use crate::model::blocks::CounterId;
use crate::model::function::Address;
use crate::rewrite::native::callees::{Callee, Linkage};
use crate::rewrite::native::job::{Arguments, Call, Counting, Label, Probes, Recording, Site};
use crate::rewrite::native::routines::{self, Counters, LeafThunks, Routines};
use crate::rewrite::native::runtime::settings::timing::{GATE_BITS, GATES, MARK_SHIFT, MARKS, SAMPLE_FACTOR};
use crate::rewrite::native::runtime::settings::{STACK_REGION_SHIFT, STACK_REGIONS, gate};
use crate::rewrite::native::startup::{Caller, Startup};
use crate::rewrite::native::text::Text;
use crate::rewrite::native::unwind::{Cfa, Row, Rule};

/// What a site puts on the stack before it calls a thunk: `x0`, `x1`, the address that backtraces are to show, and
/// `x30`.
const SITE: i32 = 32;
const SITE_SHOWN: i32 = 16;
const SITE_LR: i32 = 24;

/// A thunk's frame: its frame record, `x0` to `x19`, the status registers, and two words of its own.
const FRAME: i32 = 208;
const FRAME_REGISTERS: i32 = 16;
const FRAME_STATUS: i32 = 176;
const FRAME_GUARD: u32 = 192;
const FRAME_HAS_SVE: u32 = 200;

/// Where an exclusive store says that it failed.
const FAILED: X = X(15);

/// Under `lines` it also has the routine that counts a block.
pub struct Thunks(Routines, Option<Address>);

impl Thunks {
    pub fn emit(asm: &mut Asm, probes: &Probes, counts_blocks: bool) -> Result<Self> {
        let call = |text: &mut Text, call: &Call, _| call_thunk(&mut Asm { text }, probes, call);
        let attach = |text: &mut Text, counting: &Counting| attach_thunk(&mut Asm { text }, probes, counting);
        let routines = Routines::emit(asm.text, probes, call, attach)?;
        let block = routines.counting.filter(|_| counts_blocks).map(|counters| block_thunk(asm, counters));
        Ok(Self(routines, block.transpose()?))
    }

    /// Blocks are so many that their probes share all the code that they can.
    pub fn count_block(&self, asm: &mut Asm, row: Option<&Row>, counter: CounterId) -> Result<()> {
        let Some(thunk) = self.1 else { return Ok(()) };
        asm.text.describe(row, 0);
        asm.emit([push(IP0, IP1, SITE)]);
        asm.text.describe(row, SITE);
        asm.emit([word(Store, LR, SP, SITE_LR as u32)]);
        asm.number(IP0, counter.raw());
        call_from_site(asm, row, thunk)?;
        asm.emit([pop(IP0, IP1, SITE)]);
        asm.text.describe(row, 0);
        Ok(())
    }

    pub fn empty_functions(&self, asm: &mut Asm, probes: &Probes) -> Result<Vec<Address>> {
        routines::empty_functions(asm.text, probes, CONVENTIONS, |text, site| {
            let asm = &mut Asm { text };
            asm.emit([BTI_C]);
            self.entry(asm, site)?;
            self.exit(asm, site)?;
            asm.emit([ret(LR)]);
            Ok(site.shown)
        })
    }

    pub fn entry(&self, asm: &mut Asm, site: Site) -> Result<()> {
        if let Some(leaf) = self.0.leaf(site) {
            return leaf_entry(asm, site, leaf);
        }
        if let Some(counters) = self.0.counting {
            borrow_registers(asm, site);
            count_call(asm, site, counters)?;
            return_registers(asm, site);
        }
        self.0.enter.map_or(Ok(()), |(thunk, arguments)| call_site(asm, site, thunk, arguments))
    }

    pub fn exit(&self, asm: &mut Asm, site: Site) -> Result<()> {
        let leaf = self.0.leaf(site);
        let site = Site { identity: &self.0.identity_at_exit(site), ..site };
        if let Some(leaf) = leaf {
            return leaf_exit(asm, site, leaf);
        }
        self.0.exit.map_or(Ok(()), |(thunk, arguments)| call_site(asm, site, thunk, arguments))
    }
}

/// Calls a thunk from a site whose `x30` is stored at the top of the bytes that it pushed.
fn call_from_site(asm: &mut Asm, row: Option<&Row>, thunk: Address) -> Result<()> {
    let stored = row.map(|row| match row.cfa {
        Cfa::Register(AArch64::SP, frame) if row.rule(AArch64::X30).is_none() => {
            row.clone().with(AArch64::X30, Rule::Stored(SITE_LR - SITE - frame))
        }
        _ => row.clone(),
    });
    asm.text.describe(stored.as_ref(), SITE);
    asm.branch(BL, thunk)?;
    asm.emit([word(Load, LR, SP, SITE_LR as u32)]);
    asm.text.describe(row, SITE);
    Ok(())
}

/// Frees `x15`, `x16` and `x17`.
fn borrow_registers(asm: &mut Asm, site: Site) {
    asm.text.describe(site.row, 0);
    asm.emit([push(IP0, IP1, SITE)]);
    asm.text.describe(site.row, SITE);
    asm.emit([pair(Store, FAILED, LR, SP, 16)]);
}

/// Needs the registers that [`borrow_registers`] frees.
fn count_call(asm: &mut Asm, site: Site, Counters { shards, attach }: Counters) -> Result<()> {
    asm.emit([add(IP0, SP, 0), ubfx(IP0, IP0, STACK_REGION_SHIFT, STACK_REGIONS.ilog2())]);
    asm.address(IP1, shards)?;
    asm.emit([add_words(IP1, IP1, IP0), word(Load, IP1, IP1, 0)]);
    let attached = asm.forward(cbnz(IP1));
    call_from_site(asm, site.row, attach)?;
    asm.bind(attached)?;
    let offset = 8 * site.identity.counter;
    asm.emit([add_pages(IP1, IP1, offset >> 12), add(IP1, IP1, (offset & 0xfff) as i32)]);
    increment(asm)
}

fn return_registers(asm: &mut Asm, site: Site) {
    asm.emit([word(Load, FAILED, SP, 16), pop(IP0, IP1, SITE)]);
    asm.text.describe(site.row, 0);
}

/// A closed gate counts the call, and any other goes on to the usual probe: see `runtime/gates.rs`. The count is atomic
/// all the same, since an emulator may not wipe the gates in the child of a `fork`.
fn leaf_entry(asm: &mut Asm, site: Site, leaf: LeafThunks) -> Result<()> {
    borrow_registers(asm, site);
    asm.number(IP1, SAMPLE_FACTOR);
    asm.emit([add(FAILED, SP, SITE), add_register(IP0, FAILED, LR), mul(IP0, IP0, IP1)]);
    asm.address(IP1, leaf.memory + GATES + 8 * u64::from(site.identity.counter))?;
    asm.emit([ubfx(IP0, IP0, u32::BITS - GATE_BITS, GATE_BITS), add_words(IP1, IP1, IP0), word(Load, IP1, IP1, 0)]);
    let mut timed = vec![asm.forward(cbz(IP1))];
    for (field, ours) in [(gate::STACK, FAILED), (gate::RETURN_ADDRESS, LR)] {
        asm.emit([word(Load, IP0, IP1, field as u32), sub(IP0, IP0, ours)]);
        timed.push(asm.forward(cbnz(IP0)));
    }
    let countdown = |access| word(access, IP0, IP1, gate::CALLS_TO_SAMPLE as u32);
    asm.emit([countdown(Load), add(IP0, IP0, -1), countdown(Store)]);
    timed.push(asm.forward(if_negative(IP0)));
    asm.emit([add(IP1, IP1, gate::CALLS)]);
    increment(asm)?;
    return_registers(asm, site);
    let past = asm.forward(B);
    timed.into_iter().try_for_each(|branch| asm.bind(branch))?;
    asm.text.describe(site.row, SITE);
    count_call(asm, site, leaf.counters)?;
    return_registers(asm, site);
    call_site(asm, site, leaf.enter, Arguments::Trace)?;
    asm.bind(past)
}

/// Calls the thunk only if a leaf has a frame in this region of stack.
fn leaf_exit(asm: &mut Asm, site: Site, leaf: LeafThunks) -> Result<()> {
    asm.text.describe(site.row, 0);
    asm.emit([push(X(0), X(1), SITE)]);
    asm.text.describe(site.row, SITE);
    asm.address(X(1), leaf.memory + MARKS)?;
    asm.emit([add(X(0), SP, SITE), ubfx(X(0), X(0), MARK_SHIFT, 16), load_half_at(X(0), X(1), X(0))]);
    let unmarked = asm.forward(cbz(X(0)));
    pass_and_call(asm, site, leaf.exit, Arguments::Trace)?;
    asm.bind(unmarked)?;
    asm.emit([pop(X(0), X(1), SITE)]);
    asm.text.describe(site.row, 0);
    Ok(())
}

/// Adds one to the counter at `x17`, atomically.
fn increment(asm: &mut Asm) -> Result<()> {
    let retry = asm.here();
    asm.emit([ldxr(IP0, IP1), add(IP0, IP0, 1), stxr(FAILED, IP0, IP1)]);
    asm.branch(cbnz(FAILED), retry)
}

/// Emits the routine that counts the block whose counter's number is in `x16`, and returns its address. It changes
/// `x16` and `x17`.
fn block_thunk(asm: &mut Asm, Counters { shards, attach }: Counters) -> Result<Address> {
    let (start, row) = (asm.text.align(64), CONVENTIONS.entry_row());
    asm.text.describe(Some(&row), 0);
    asm.emit([push(FAILED, LR, 16)]);
    asm.text.describe(Some(&row.clone().with(AArch64::X30, Rule::Stored(-8))), 16);
    asm.emit([add(FAILED, IP0, 0), add(IP0, SP, 0), ubfx(IP0, IP0, STACK_REGION_SHIFT, STACK_REGIONS.ilog2())]);
    asm.address(IP1, shards)?;
    asm.emit([add_words(IP1, IP1, IP0), word(Load, IP1, IP1, 0)]);
    let attached = asm.forward(cbnz(IP1));
    asm.branch(BL, attach)?;
    asm.bind(attached)?;
    asm.emit([add_words(IP1, IP1, FAILED)]);
    increment(asm)?;
    asm.emit([pop(FAILED, LR, 16)]);
    asm.text.describe(Some(&row), 0);
    asm.emit([ret(LR)]);
    asm.text.end_routine(b"__instrument_on_block", start);
    Ok(start)
}

fn call_site(asm: &mut Asm, site: Site, thunk: Address, arguments: Arguments) -> Result<()> {
    asm.text.describe(site.row, 0);
    asm.emit([push(X(0), X(1), SITE)]);
    asm.text.describe(site.row, SITE);
    pass_and_call(asm, site, thunk, arguments)?;
    asm.emit([pop(X(0), X(1), SITE)]);
    asm.text.describe(site.row, 0);
    Ok(())
}

/// The part of [`call_site`] for which `x0` and `x1` are on the stack.
fn pass_and_call(asm: &mut Asm, site: Site, thunk: Address, arguments: Arguments) -> Result<()> {
    // Unwinders look just before a return address.
    asm.address(X(0), site.shown + 4)?;
    asm.emit([pair(Store, X(0), LR, SP, SITE_SHOWN)]);
    match arguments {
        Arguments::Hook => asm.address(X(0), site.identity.address)?,
        Arguments::Trace => asm.number(X(0), site.identity.counter),
        Arguments::Log => {
            asm.number(X(0), site.identity.id.0);
            match site.identity.label {
                Label::Id(id) => asm.number(X(1), id),
                Label::Text(text) => asm.address(X(1), text)?,
            }
        }
    }
    call_from_site(asm, site.row, thunk)
}

/// Opens a frame with every caller-saved general register and the status in it.
fn open_frame(asm: &mut Asm) {
    let saved =
        CONVENTIONS.entry_row().with(AArch64::X29, Rule::Stored(-FRAME)).with(AArch64::X30, Rule::Stored(8 - FRAME));
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    asm.emit([push(FP, LR, FRAME)]);
    asm.text.describe(Some(&saved), FRAME);
    asm.emit([add(FP, SP, 0)]);
    asm.text.describe(Some(&Row { cfa: Cfa::Register(AArch64::X29, FRAME), ..saved }), 0);
    asm.emit(general_registers(Store));
    asm.emit([mrs(IP0, Status::Flags), mrs(IP1, Status::FloatingPoint), pair(Store, IP0, IP1, FP, FRAME_STATUS)]);
}

fn close_frame(asm: &mut Asm) {
    asm.emit([pair(Load, IP0, IP1, FP, FRAME_STATUS), msr(Status::Flags, IP0), msr(Status::FloatingPoint, IP1)]);
    asm.emit(general_registers(Load));
    asm.emit([add(SP, FP, 0), pop(FP, LR, FRAME)]);
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
}

fn general_registers(access: Access) -> impl Iterator<Item = u32> {
    (0..20).step_by(2).map(move |n| pair(access, X(n), X(n + 1), FP, in_frame(X(n)) as i32))
}

fn in_frame(register: X) -> u32 {
    FRAME_REGISTERS as u32 + 8 * register.0
}

/// Calls with the arguments as they are, and keeps the vector registers if the callee may change them.
fn preserving_call(asm: &mut Asm, probes: &Probes, callee: &Callee) -> Result<()> {
    let changes =
        |bytes: &Vec<u8>| bytes.first_chunk().is_none_or(|word| may_change_vectors(u32::from_le_bytes(*word)));
    let keeps_vectors = callee.code.as_ref().is_none_or(|code| code.values().any(changes));
    if keeps_vectors {
        asm.address(IP0, probes.vector_state)?;
        asm.emit([half(Load, IP0, IP0), word(Store, IP0, FP, FRAME_HAS_SVE)]);
        vector_registers(asm, Store)?;
    }
    match callee.linkage {
        Linkage::Direct(address) => asm.branch_to_function(BL, address)?,
        Linkage::Imported(slot) => {
            asm.address(IP0, slot)?;
            asm.emit([word(Load, IP0, IP0, 0), blr(IP0)]);
        }
    }
    if keeps_vectors {
        vector_registers(asm, Load)?;
        asm.emit([add(SP, FP, 0)]);
    }
    Ok(())
}

/// Stores them below the stack pointer, or loads them from there.
fn vector_registers(asm: &mut Asm, access: Access) -> Result<()> {
    let storing = access == Store;
    asm.emit([word(Load, IP0, FP, FRAME_HAS_SVE)]);
    let baseline = asm.forward(cbz(IP0));
    // The 16 predicates take as much room as two vectors.
    asm.emit([add_vectors(-17); 2].into_iter().filter(|_| storing));
    asm.emit((0..16).map(|n| scalable(access, false, n, n)));
    asm.emit((0..32).map(|n| scalable(access, true, n, n + 2)));
    let done = asm.forward(B);
    asm.bind(baseline)?;
    asm.emit(storing.then(|| add(SP, SP, -512)));
    asm.emit((0..32).step_by(2).map(|n| vector_pair(access, n)));
    asm.bind(done)
}

/// Takes a stack region in `x16`, and returns its counters in `x17`.
fn attach_thunk(asm: &mut Asm, probes: &Probes, counting: &Counting) -> Result<()> {
    open_frame(asm);
    asm.emit([word(Load, X(0), FP, in_frame(IP0))]);
    preserving_call(asm, probes, &counting.attach)?;
    asm.emit([word(Store, X(0), FP, in_frame(IP1))]);
    close_frame(asm);
    asm.emit([ret(LR)]);
    Ok(())
}

/// Makes a site's call with everything preserved.
fn call_thunk(asm: &mut Asm, probes: &Probes, hook: &Call) -> Result<()> {
    open_frame(asm);
    // The frame claims to have been called from the function's own code, so that a backtrace from inside the hook
    // shows the function with the line and the inlined callers that the input's DWARF gives. There `x30` must be the
    // function's own return address, so another register stands for ours.
    let seen =
        Row { cfa: Cfa::Register(AArch64::X29, FRAME + SITE), return_address: AArch64::X15, ..CONVENTIONS.entry_row() };
    let seen = (seen.with(AArch64::X29, Rule::Stored(-FRAME - SITE)))
        .with(AArch64::X15, Rule::Stored(SITE_SHOWN - SITE))
        .with(AArch64::X30, Rule::Stored(SITE_LR - SITE));
    asm.text.describe(Some(&seen), 0);
    asm.address(IP0, probes.ready)?;
    asm.emit([half(Load, IP0, IP0)]);
    let mut left_out = vec![asm.forward(cbz(IP0))];
    if let Some(guard) = &hook.guard {
        preserving_call(asm, probes, guard)?;
        left_out.push(asm.forward(cbz(X(0))));
        asm.emit([word(Store, X(0), FP, FRAME_GUARD), pair(Load, X(0), X(1), FP, FRAME_REGISTERS)]);
    }
    match hook.arguments {
        Arguments::Hook => asm.emit([word(Load, LR, FP, (FRAME + SITE_LR) as u32), XPACLRI, add(X(1), LR, 0)]),
        Arguments::Trace => asm.emit([add(X(1), FP, FRAME + SITE), word(Load, X(2), FP, (FRAME + SITE_LR) as u32)]),
        Arguments::Log => {}
    }
    preserving_call(asm, probes, &hook.callee)?;
    if hook.is_exit && matches!(hook.recording, Some(Recording::Timings { .. })) {
        left_out.push(asm.forward(cbz(X(0))));
        asm.emit([blr(X(0))]);
    }
    if hook.guard.is_some() {
        asm.emit([word(Load, IP0, FP, FRAME_GUARD), half(Store, ZERO, IP0)]);
    }
    left_out.into_iter().try_for_each(|branch| asm.bind(branch))?;
    close_frame(asm);
    asm.emit([ret(LR)]);
    Ok(())
}

pub fn startup(asm: &mut Asm, startup: &Startup) -> Result<()> {
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    asm.emit([BTI_C]);
    open_frame(asm);
    if let Some(start) = startup.start {
        match startup.caller {
            Caller::Kernel => {
                asm.emit([word(Load, X(0), FP, FRAME as u32), add(X(1), FP, FRAME + 8)]);
                // The environment follows the arguments and their null.
                asm.emit([add_words(X(2), X(1), X(0)), add(X(2), X(2), 8)]);
            }
            Caller::Glibc => {}
            Caller::Other => [X(1), X(2)].into_iter().for_each(|register| asm.number(register, 0)),
        }
        asm.branch(BL, start)?;
    }
    startup.ready.map_or(Ok(()), |ready| asm.branch(BL, ready))?;
    close_frame(asm);
    match startup.then {
        Some(then) => asm.branch_to_function(B, then)?,
        None => asm.emit([ret(LR)]),
    }
    Ok(())
}
