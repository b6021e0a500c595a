//! The code of the probes: the short sequences at each site, and the routines that they share.

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::asm::{Asm, operand};
use super::saving::{Clobbers, Saved};
use super::site_frame::{SITE, SITE_FLAGS, SITE_RAX, SITE_RDI, SITE_RSI, TO_SITE, move_stack};
use super::{CONVENTIONS, RED_ZONE, fast_path, flags, gates};
use crate::model::blocks::CounterId;
use crate::model::function::Address;
use crate::rewrite::native::callees::{Callee, Linkage};
use crate::rewrite::native::job::{Arguments, Call, Counting, Label, Probes, Recording, Site};
use crate::rewrite::native::routines::{self, Counters, OwnShards, Routines};
use crate::rewrite::native::runtime::settings::{STACK_REGION_SHIFT, STACK_REGIONS};
use crate::rewrite::native::startup::{Caller, Startup};
use crate::rewrite::native::text::Text;
use crate::rewrite::native::unwind::{Cfa, Row, Rule};

/// From a thunk's `rbp` to what the site put on the stack.
const RBP_TO_SITE: i32 = 8 + TO_SITE;

/// The exit thunk always preserves the status flags. The entry thunk does not: the few entries at which they are live
/// save them around the call.
pub struct Thunks(Routines, Option<OwnShards>);

impl Thunks {
    pub fn emit(asm: &mut Asm, probes: &Probes) -> Result<Self> {
        let call = |text: &mut Text, call: &Call, counters| call_thunk(&mut Asm::new(text), probes, call, counters);
        let attach = |text: &mut Text, counting: &Counting| attach_thunk(&mut Asm::new(text), counting);
        let mut routines = Routines::emit(asm.text, probes, call, attach)?;
        // A fast path counts the call itself, so the site must not.
        routines.counting.take_if(|_| probes.enter.as_ref().is_some_and(|call| call.threads.is_some()));
        let own = probes.counting.as_ref().and_then(|counting| counting.own.as_ref());
        let own = own.map(|(spare, claim)| claim_thunk(asm, claim).map(|claim| OwnShards { spare: *spare, claim }));
        Ok(Self(routines, own.transpose()?))
    }

    pub fn own_shards(&self) -> Option<OwnShards> {
        self.1
    }

    /// Emits a counting probe that the code before it runs into.
    pub fn count_in_line(&self, asm: &mut Asm, row: Option<&Row>, counter: CounterId, keeps_flags: bool) -> Result<()> {
        let Some(counters) = self.0.counting else { return Ok(()) };
        let past_slow_path = asm.forward(Code::Jmp_rel32_64)?;
        let start = count(asm, row, counters, rcx + 8 * counter.raw(), keeps_flags)?;
        asm.bind_to(past_slow_path, start);
        Ok(())
    }

    pub fn empty_functions(&self, asm: &mut Asm, probes: &Probes) -> Result<Vec<Address>> {
        routines::empty_functions(asm.text, probes, CONVENTIONS, |text, site| {
            let asm = &mut Asm::new(text);
            let entry = self.entry(asm, site, false)?;
            self.exit(asm, site)?;
            asm.emit(|a| a.ret())?;
            Ok(entry)
        })
    }

    /// Emits the entry probe, and returns the address to jump to for it.
    pub fn entry(&self, asm: &mut Asm, site: Site, flags_are_live: bool) -> Result<Address> {
        if let Some(leaf) = self.0.leaf(site) {
            return gates::entry(asm, site, leaf, flags_are_live);
        }
        let mut start = asm.here();
        if let Some(counters) = self.0.counting {
            start = count(asm, site.row, counters, rcx + 8 * site.identity.counter, flags_are_live)?;
        }
        self.0.enter.map_or(Ok(()), |(thunk, arguments)| call_site(asm, site, thunk, arguments, flags_are_live))?;
        Ok(start)
    }

    pub fn exit(&self, asm: &mut Asm, site: Site) -> Result<()> {
        let leaf = self.0.leaf(site);
        let site = Site { identity: &self.0.identity_at_exit(site), ..site };
        if let Some(leaf) = leaf {
            return gates::exit(asm, site, leaf);
        }
        self.0.exit.map_or(Ok(()), |(thunk, arguments)| call_site(asm, site, thunk, arguments, false))
    }

    pub fn has_exit(&self) -> bool {
        self.0.exit.is_some()
    }
}

/// Emits a counting probe. `counter` is relative to `rcx`, which will hold the shard. The slow path is laid out first,
/// so this returns the address at which the probe starts.
fn count(
    asm: &mut Asm,
    row: Option<&Row>,
    Counters { shards, attach }: Counters,
    counter: AsmMemoryOperand,
    flags_are_live: bool,
) -> Result<Address> {
    const DEPTH: i32 = RED_ZONE + 24;
    asm.text.describe(row, DEPTH);
    let slow = asm.here();
    asm.call(attach)?;
    let resume = asm.forward(Code::Jmp_rel32_64)?;

    let start = asm.here();
    asm.text.describe(row, 0);
    asm.recurring("count: below the red zone", |asm| asm.emit(|a| a.lea(rsp, rsp - DEPTH)))?;
    asm.text.describe(row, DEPTH);
    asm.recurring("count: save", |asm| {
        asm.emit(|a| a.mov(ptr(rsp), rax))?;
        asm.emit(|a| a.mov(rsp + 8, rcx))
    })?;
    if flags_are_live {
        flags::save(asm, rsp + 16)?;
    }
    asm.emit_at(shards, |a| a.lea(rcx, operand()))?;
    asm.recurring("count: find the shard", |asm| {
        asm.emit(|a| a.mov(rax, rsp))?;
        asm.emit(|a| a.shr(rax, STACK_REGION_SHIFT))?;
        asm.emit(|a| a.and(eax, STACK_REGIONS as i32 - 1))?;
        asm.emit(|a| a.mov(rcx, rcx + rax * 8))?;
        asm.emit(|a| a.test(rcx, rcx))
    })?;
    asm.branch(Code::Je_rel8_64, slow)?;
    asm.bind(resume);
    asm.emit(|a| a.lock().inc(qword_ptr(counter)))?;
    if flags_are_live {
        flags::restore(asm, rsp + 16)?;
    }
    asm.recurring("count: restore", |asm| {
        asm.emit(|a| a.mov(rcx, rsp + 8))?;
        asm.emit(|a| a.mov(rax, ptr(rsp)))?;
        asm.emit(|a| a.lea(rsp, rsp + DEPTH))
    })?;
    asm.text.describe(row, 0);
    Ok(start)
}

fn call_site(asm: &mut Asm, site: Site, thunk: Address, arguments: Arguments, keeps_flags: bool) -> Result<()> {
    let around_rax = |asm: &mut Asm, work: &dyn Fn(&mut Asm) -> Result<()>| {
        asm.emit(|a| a.mov(rsp + SITE_RAX, rax))?;
        work(asm)?;
        asm.emit(|a| a.mov(rax, rsp + SITE_RAX))
    };
    asm.text.describe(site.row, 0);
    move_stack(asm, site.row, 0, SITE)?;
    if keeps_flags {
        around_rax(asm, &|asm| flags::save(asm, rsp + SITE_FLAGS))?;
    }
    asm.emit(|a| a.mov(rsp + SITE_RDI, rdi))?;
    if arguments != Arguments::Trace {
        // Unwinders look one byte before a return address.
        asm.emit_at(site.shown + 1, |a| a.lea(rdi, operand()))?;
        asm.emit(|a| a.mov(ptr(rsp), rdi))?;
    }
    match arguments {
        Arguments::Hook => asm.emit_at(site.identity.address, |a| a.lea(rdi, operand()))?,
        Arguments::Trace => asm.emit(|a| a.mov(edi, site.identity.counter))?,
        Arguments::Log => {
            asm.emit(|a| a.mov(rsp + SITE_RSI, rsi))?;
            asm.emit(|a| a.mov(edi, site.identity.id.0))?;
            match site.identity.label {
                Label::Id(id) => asm.emit(|a| a.mov(esi, id))?,
                Label::Text(text) => asm.emit_at(text, |a| a.lea(rsi, operand()))?,
            }
        }
    }
    asm.call(thunk)?;
    if keeps_flags {
        around_rax(asm, &|asm| flags::restore(asm, rsp + SITE_FLAGS))?;
    }
    move_stack(asm, site.row, SITE, 0)
}

/// Opens a frame with `rbp`, and returns the row inside it.
fn open_frame(asm: &mut Asm) -> Result<Row> {
    let saved = CONVENTIONS.entry_row().with(gimli::X86_64::RBP, Rule::Stored(-16));
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    asm.emit(|a| a.push(rbp))?;
    asm.text.describe(Some(&saved), 8);
    asm.emit(|a| a.mov(rbp, rsp))?;
    let row = Row { cfa: Cfa::Register(gimli::X86_64::RBP, 16), ..saved };
    asm.text.describe(Some(&row), 0);
    Ok(row)
}

fn close_frame(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.leave())?;
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    Ok(())
}

fn call(asm: &mut Asm, callee: &Callee) -> Result<()> {
    match callee.linkage {
        Linkage::Direct(address) => asm.call(address),
        Linkage::Imported(slot) => asm.emit_at(slot, |a| a.call(qword_ptr(operand()))),
    }
}

/// Takes a stack region in `rax`, and returns its counters in `rcx`.
fn attach_thunk(asm: &mut Asm, counting: &Counting) -> Result<()> {
    open_frame(asm)?;
    asm.emit(|a| a.push(rax))?;
    let clobbers = Clobbers::of(&counting.attach).with(rdi).without(rcx);
    let saved = Saved::push(asm, clobbers, 8, None)?;
    asm.emit(|a| a.mov(rdi, rbp - 8))?;
    call(asm, &counting.attach)?;
    asm.emit(|a| a.mov(rcx, rax))?;
    saved.pop(asm)?;
    close_frame(asm)?;
    asm.emit(|a| a.ret())
}

/// Emits the routine that gives a thread its own shard, and changes nothing but the flags. Returns its address.
fn claim_thunk(asm: &mut Asm, claim: &Callee) -> Result<Address> {
    let start = asm.text.align(64);
    open_frame(asm)?;
    asm.emit(|a| a.push(rax))?;
    let saved = Saved::push(asm, Clobbers::of(claim), 8, None)?;
    call(asm, claim)?;
    saved.pop(asm)?;
    asm.emit(|a| a.mov(rax, rbp - 8))?;
    close_frame(asm)?;
    asm.emit(|a| a.ret())?;
    asm.text.end_routine(b"__instrument_on_new_thread", start);
    Ok(start)
}

/// Makes a site's call with everything preserved but, at an entry, the flags.
fn call_thunk(asm: &mut Asm, probes: &Probes, hook: &Call, counters: Option<Counters>) -> Result<()> {
    const RAX: i32 = 8;
    const FLAGS: i32 = 16;
    let is_leaf = hook.recording.is_some_and(Recording::is_leaf);
    if is_leaf && hook.is_exit {
        asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
        gates::end_sample(asm)?;
    }
    if let Some((recording, threads)) = hook.recording.zip(hook.threads) {
        fast_path::emit(asm, recording, threads, probes.ready, hook.is_exit)?;
    }
    if let Some(counters) = counters.filter(|_| !hook.is_exit && (hook.threads.is_some() || is_leaf)) {
        asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
        let to_count = asm.forward(Code::Jmp_rel32_64)?;
        let start = count(asm, Some(&CONVENTIONS.entry_row()), counters, rcx + rdi * 8, false)?;
        asm.bind_to(to_count, start);
    }
    open_frame(asm)?;
    if hook.arguments != Arguments::Trace {
        // The frame claims to have been called from the function's own code, so that a backtrace from inside the hook
        // shows the function with the line and the inlined callers that the input's DWARF gives.
        let seen = Row { cfa: Cfa::Register(gimli::X86_64::RBP, RBP_TO_SITE + SITE), ..CONVENTIONS.entry_row() };
        let seen = seen
            .with(gimli::X86_64::RBP, Rule::Stored(-RBP_TO_SITE - SITE))
            .with(gimli::X86_64::RA, Rule::Stored(-SITE));
        asm.text.describe(Some(&seen), 0);
    }
    asm.emit(|a| a.push(rax))?;
    if hook.is_exit {
        flags::to_ax(asm)?;
        asm.emit(|a| a.push(rax))?;
    }
    let above = if hook.is_exit { FLAGS } else { RAX };
    if hook.arguments != Arguments::Log {
        asm.emit(|a| a.mov(rbp + RBP_TO_SITE + SITE_RSI, rsi))?;
    }
    asm.emit_at(probes.ready, |a| a.cmp(dword_ptr(operand()), 0))?;
    let too_early = asm.forward(Code::Je_rel32_64)?;
    match hook.arguments {
        Arguments::Hook => asm.emit(|a| a.mov(rsi, rbp + RBP_TO_SITE + SITE))?,
        Arguments::Trace => asm.emit(|a| a.lea(rsi, rbp + RBP_TO_SITE + SITE))?,
        Arguments::Log => {}
    }
    match &hook.guard {
        None if matches!(hook.recording, Some(Recording::Timings { .. })) && (hook.is_exit || is_leaf) => {
            timing_call(asm, hook, above)?;
        }
        None => preserving_call(asm, probes, &hook.callee, above)?,
        Some(guard) => guarded_call(asm, probes, &hook.callee, guard, above)?,
    }
    asm.bind(too_early);
    if hook.is_exit {
        flags::restore(asm, rbp - FLAGS)?;
    }

    asm.emit(|a| a.mov(rax, rbp - RAX))?;
    asm.emit(|a| a.mov(rdi, rbp + RBP_TO_SITE + SITE_RDI))?;
    asm.emit(|a| a.mov(rsi, rbp + RBP_TO_SITE + SITE_RSI))?;
    close_frame(asm)?;
    asm.emit(|a| a.ret())
}

fn preserving_call(asm: &mut Asm, probes: &Probes, callee: &Callee, above: i32) -> Result<()> {
    let saved = Saved::push(asm, Clobbers::of(callee).without(rdi).without(rsi), above, Some(probes.vector_state))?;
    call(asm, callee)?;
    saved.pop(asm)
}

/// Calls the runtime, and does what its result asks for: see [`Recording::Timings`].
fn timing_call(asm: &mut Asm, hook: &Call, above: i32) -> Result<()> {
    let saved = Saved::push(asm, Clobbers::of(&hook.callee).without(rdi).without(rsi), above, None)?;
    call(asm, &hook.callee)?;
    saved.pop(asm)?;
    asm.emit(|a| a.test(rax, rax))?;
    let nothing = asm.forward(Code::Je_rel32_64)?;
    if hook.is_exit {
        asm.emit(|a| a.call(rax))?;
    } else {
        gates::start_sample(asm)?;
    }
    asm.bind(nothing);
    Ok(())
}

/// Asks the guard first, so that a call that is left out does not pay for saving the vector state.
fn guarded_call(asm: &mut Asm, probes: &Probes, callee: &Callee, guard: &Callee, above: i32) -> Result<()> {
    let word = above + 8;
    let saved = Saved::push(asm, Clobbers::of(guard), word, None)?;
    call(asm, guard)?;
    saved.pop(asm)?;
    asm.emit(|a| a.test(rax, rax))?;
    let in_hook = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.mov(rbp - word, rax))?;
    preserving_call(asm, probes, callee, word)?;
    asm.emit(|a| a.mov(rax, rbp - word))?;
    asm.emit(|a| a.mov(dword_ptr(rax), 0))?;
    asm.bind(in_hook);
    Ok(())
}

pub fn startup(asm: &mut Asm, startup: &Startup) -> Result<()> {
    const ARGUMENTS: [AsmRegister64; 3] = [rdi, rsi, rdx];
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    asm.emit(|a| a.endbr64())?;
    let row = open_frame(asm)?;
    if startup.caller == Caller::Kernel {
        asm.text.describe(Some(&row.with(gimli::X86_64::RA, Rule::Undefined)), 0);
    }
    ARGUMENTS.into_iter().try_for_each(|register| asm.emit(|a| a.push(register)))?;
    asm.emit(|a| a.and(rsp, -16))?;
    if let Some(start) = startup.start {
        match startup.caller {
            Caller::Kernel => {
                asm.emit(|a| a.mov(rdi, rbp + 8))?;
                asm.emit(|a| a.lea(rsi, rbp + 16))?;
                // The environment follows the arguments and their null.
                asm.emit(|a| a.lea(rdx, rsi + rdi * 8 + 8))?;
            }
            Caller::Glibc => {}
            Caller::Other => [esi, edx].into_iter().try_for_each(|register| asm.emit(|a| a.xor(register, register)))?,
        }
        asm.call(start)?;
    }
    startup.ready.map_or(Ok(()), |ready| asm.call(ready))?;
    (ARGUMENTS.into_iter().zip(1..)).try_for_each(|(register, n)| asm.emit(|a| a.mov(register, rbp - 8 * n)))?;
    close_frame(asm)?;
    match startup.then {
        Some(then) => asm.jump(then),
        None => asm.emit(|a| a.ret()),
    }
}
