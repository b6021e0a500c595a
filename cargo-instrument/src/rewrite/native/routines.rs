//! The routines that all of a file's probes share. Each instruction set emits their code.

use anyhow::Result;
use foldhash::HashSet;

use super::job::{Arguments, Call, Counting, Identity, Probes, Site};
use super::runtime::settings::exit::TAIL_CALL;
use super::text::Text;
use super::unwind::Conventions;
use crate::model::function::Address;

pub struct Routines {
    pub counting: Option<Counters>,
    pub enter: Option<(Address, Arguments)>,
    pub exit: Option<(Address, Arguments)>,
    leaves: Option<(HashSet<u32>, LeafThunks)>,
    /// For a trace, the exits that may jump to code without probes.
    unprobed_jumps: HashSet<Address>,
}

#[derive(Clone, Copy)]
pub struct Counters {
    /// The table that gives each region of stack its shard.
    pub shards: Address,
    /// The routine that fills an empty slot of that table.
    pub attach: Address,
}

/// What the sites of a leaf use under `time`.
#[derive(Clone, Copy)]
pub struct LeafThunks {
    pub enter: Address,
    pub exit: Address,
    /// The runtime's costs, marks and gates.
    pub memory: Address,
    pub counters: Counters,
}

/// How a probe reaches the shard that its thread has to itself.
#[derive(Clone, Copy)]
pub struct OwnShards {
    /// What a thread counts into before it has one.
    pub spare: Address,
    /// The routine that gives it one.
    pub claim: Address,
}

impl Routines {
    pub fn emit(
        text: &mut Text,
        probes: &Probes,
        call_thunk: impl Fn(&mut Text, &Call, Option<Counters>) -> Result<()>,
        attach_thunk: impl Fn(&mut Text, &Counting) -> Result<()>,
    ) -> Result<Self> {
        let unprobed_jumps = probes.tail_calls.as_ref().map(|found| found.unprobed_jumps.clone()).unwrap_or_default();
        let mut routines = Self { counting: None, enter: None, exit: None, leaves: None, unprobed_jumps };
        if let Some(counting) = &probes.counting {
            let start = text.align(64);
            attach_thunk(text, counting)?;
            text.end_routine(b"__instrument_on_new_stack", start);
            routines.counting = Some(Counters { shards: counting.shards, attach: start });
        }
        let counters = routines.counting;
        let mut thunk = |call: &Call, moment: &str| -> Result<Address> {
            let start = text.align(64);
            call_thunk(text, call, counters)?;
            text.end_routine(format!("__instrument_on_{moment}").as_bytes(), start);
            Ok(start)
        };
        let calls = [(&mut routines.enter, &probes.enter, "entry"), (&mut routines.exit, &probes.exit, "exit")];
        for (routine, call, moment) in calls {
            let Some(call) = call else { continue };
            *routine = Some((thunk(call, moment)?, call.arguments));
        }
        if let Some((leaves, counters)) = probes.leaves.as_ref().zip(routines.counting) {
            let (enter, exit) = (thunk(&leaves.enter, "leaf_entry")?, thunk(&leaves.exit, "leaf_exit")?);
            routines.leaves =
                Some((leaves.counters.clone(), LeafThunks { enter, exit, memory: leaves.memory, counters }));
        }
        Ok(routines)
    }

    pub fn leaf(&self, site: Site) -> Option<LeafThunks> {
        let (counters, thunks) = self.leaves.as_ref()?;
        counters.contains(&site.identity.counter).then_some(*thunks)
    }

    /// What an exit's site passes on. A trace's runtime is told if the call goes on in code without probes.
    pub fn identity_at_exit(&self, site: Site) -> Identity {
        let goes_on = site.exit.is_some_and(|exit| self.unprobed_jumps.contains(&exit));
        Identity { counter: site.identity.counter | if goes_on { TAIL_CALL } else { 0 }, ..*site.identity }
    }
}

/// Emits the empty functions whose probes the runtime times, and returns the entry that `emit` gives each.
pub fn empty_functions(
    text: &mut Text,
    probes: &Probes,
    conventions: Conventions,
    emit: impl Fn(&mut Text, Site) -> Result<Address>,
) -> Result<Vec<Address>> {
    let each = probes.empty_functions.iter().map(|identity| {
        let start = text.align(4);
        let entry = emit(text, Site { identity, row: Some(&conventions.entry_row()), shown: start, exit: None })?;
        text.end_routine(b"__instrument_empty_function", start);
        Ok(entry)
    });
    each.collect()
}
