//! The routines that all of a file's probes share. Each instruction set emits their code.

use anyhow::Result;

use super::job::{Arguments, Call, Counting, Probes, Site};
use super::text::Text;
use super::unwind::Conventions;
use crate::model::function::Address;

pub struct Routines {
    pub counting: Option<Counters>,
    pub enter: Option<(Address, Arguments)>,
    pub exit: Option<(Address, Arguments)>,
}

#[derive(Clone, Copy)]
pub struct Counters {
    /// The table that gives each region of stack its shard.
    pub shards: Address,
    /// The routine that fills an empty slot of that table.
    pub attach: Address,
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
        let mut routines = Self { counting: None, enter: None, exit: None };
        if let Some(counting) = &probes.counting {
            let start = text.align(64);
            attach_thunk(text, counting)?;
            text.end_routine(b"__instrument_on_new_stack", start);
            routines.counting = Some(Counters { shards: counting.shards, attach: start });
        }
        let calls = [(&mut routines.enter, &probes.enter, "entry"), (&mut routines.exit, &probes.exit, "exit")];
        for (routine, call, moment) in calls {
            let Some(call) = call else { continue };
            let start = text.align(64);
            call_thunk(text, call, routines.counting)?;
            text.end_routine(format!("__instrument_on_{moment}").as_bytes(), start);
            *routine = Some((start, call.arguments));
        }
        Ok(routines)
    }
}

/// Emits the empty function whose probes a trace's runtime times, and returns the entry that `emit` gives it.
pub fn sample(
    text: &mut Text,
    probes: &Probes,
    conventions: Conventions,
    emit: impl FnOnce(&mut Text, Site) -> Result<Address>,
) -> Result<Address> {
    let start = text.align(4);
    let Some(identity) = &probes.sample else { return Ok(start) };
    let entry = emit(text, Site { identity, row: Some(&conventions.entry_row()), shown: start })?;
    text.end_routine(b"__instrument_sample", start);
    Ok(entry)
}
