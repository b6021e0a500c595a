//! Turns the plan's options into the calls that probes make.

use anyhow::Result;

use super::callees::Callee;
use super::elf::Import;
use super::job::{Arguments, Call, Counting, Identity, Leaves, Probes, Recording, Target};
use super::profile::Shards;
use super::program::Program;
use super::runtime::Runtime;
use super::tail_calls::TailCalls;
use super::{leaves, startup};
use crate::model::function::Address;
use crate::model::probe::{Probe, ProbeOptions};

/// The bytes of [`Runtime::reserved`] that hold the addresses of imported hooks. The spare shard follows them, and
/// then the memory of the `time` probe.
pub const IMPORT_SLOTS: u64 = 64;

/// It starts at the next page after the spare shard.
pub fn timing_memory(runtime: &Runtime, shards: Shards, page: u64) -> Address {
    (runtime.reserved + IMPORT_SLOTS + shards.stride).align_up(page)
}

pub fn choose(
    program: &Program,
    options: &ProbeOptions,
    shards: Shards,
    runtime: &Runtime,
    imports: &mut Vec<Import>,
) -> Result<Probes> {
    let built_in = |name| Callee::in_runtime(program.code.isa, &runtime.text, runtime.function(name));
    let threads = startup::has_thread_pointer(&program.code.elf).then(|| runtime.variable(".bss.threads"));
    let recorded = |name, recording, is_exit| Call {
        callee: built_in(name),
        arguments: Arguments::Trace,
        guard: None,
        is_exit,
        recording: Some(recording),
        threads,
    };
    let pair = |enter, exit, recording| (recorded(enter, recording, false), recorded(exit, recording, true));
    let both = |(enter, exit)| (Some(enter), Some(exit));
    let memory = timing_memory(runtime, shards, program.code.isa.page());
    let timings = |is_leaf| Recording::Timings { memory, is_leaf };
    let mut hook = |name: Option<&String>, arguments, is_exit| -> Result<Option<Call>> {
        let Some(name) = name else { return Ok(None) };
        let slot = runtime.reserved + 8 * imports.len() as u64;
        let callee = Callee::hook(program, name, slot, imports)?;
        Ok(Some(Call {
            callee,
            arguments,
            guard: Some(built_in("__instrument_guard")),
            is_exit,
            recording: None,
            threads: None,
        }))
    };
    let (enter, exit) = match options.probe {
        Probe::Count | Probe::Lines => (None, None),
        Probe::Trace => {
            let takes_back = options.trace_min_ns != 0;
            both(pair("__instrument_enter", "__instrument_exit", Recording::Events { takes_back }))
        }
        Probe::Time => both(pair("__instrument_time_enter", "__instrument_time_exit", timings(false))),
        Probe::Log => (hook(Some(&options.logger_name), Arguments::Log, false)?, None),
        Probe::Hooks => (
            hook(options.enter_hook.as_ref(), Arguments::Hook, false)?,
            hook(options.exit_hook.as_ref(), Arguments::Hook, true)?,
        ),
    };
    let own = shards.are_own.then(|| (runtime.reserved + IMPORT_SLOTS, built_in("__instrument_claim")));
    let counting = options.probe.writes_profile().then(|| Counting {
        shards: runtime.variable(".bss.shards"),
        attach: built_in("__instrument_attach"),
        own,
    });
    let (ready, vector_state) = (runtime.variable(".bss.ready"), runtime.variable(".bss.vector_state"));
    let leaves = (options.probe == Probe::Time).then(|| {
        let (enter, exit) = pair("__instrument_time_enter_leaf", "__instrument_time_exit_leaf", timings(true));
        Leaves { counters: Default::default(), enter, exit, memory }
    });
    Ok(Probes { counting, enter, exit, ready, vector_state, empty_functions: Vec::new(), tail_calls: None, leaves })
}

impl Probes {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.enter.iter().chain(&self.exit)
    }

    /// Adds what `trace` and `time` must know of the targets. The catalog has so many `counters`.
    pub fn prepare_to_record(&mut self, program: &Program, targets: &[Target], counters: u32) {
        let tail_calls = TailCalls::find(program, targets.iter().map(|target| target.body));
        self.empty_functions.push(Identity::nameless(counters));
        if let Some(leaves) = &mut self.leaves {
            self.empty_functions.push(Identity::nameless(counters + 1));
            leaves.counters = leaves::find(program, targets, &tail_calls);
            leaves.counters.insert(counters + 1);
        }
        self.tail_calls = Some(tail_calls);
    }

    /// Hooks that can reach no probe need no guard against recursion. That is faster, and lets them see the signal
    /// handlers that interrupt them.
    pub fn drop_needless_guards(&mut self, targets: &[Target]) {
        let needs_guard = |call: &Call| targets.iter().any(|target| call.callee.may_run(target.body));
        if !self.calls().any(needs_guard) {
            self.enter.iter_mut().chain(&mut self.exit).for_each(|call| call.guard = None);
        }
    }
}
