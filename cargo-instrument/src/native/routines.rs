//! The routines that all of a file's probes share. Each instruction set emits their code.

use anyhow::Result;

use super::job::{Arguments, Call, Counting, Probes, Site};
use super::text::Text;
use super::unwind::Conventions;
use crate::function::Address;

pub struct Routines {
    /// The table of shards, and the routine that fills an empty place in it.
    pub counting: Option<(Address, Address)>,
    pub enter: Option<(Address, Arguments)>,
    pub exit: Option<(Address, Arguments)>,
}

impl Routines {
    pub fn emit(
        text: &mut Text,
        probes: &Probes,
        call_thunk: impl Fn(&mut Text, &Call) -> Result<()>,
        attach_thunk: impl Fn(&mut Text, &Counting) -> Result<()>,
    ) -> Result<Self> {
        let mut routines = Self { counting: None, enter: None, exit: None };
        let calls = [(&mut routines.enter, &probes.enter, "entry"), (&mut routines.exit, &probes.exit, "exit")];
        for (routine, call, moment) in calls {
            let Some(call) = call else { continue };
            let start = text.align(64);
            call_thunk(text, call)?;
            text.end_routine(format!("__instrument_on_{moment}").as_bytes(), start);
            *routine = Some((start, call.arguments));
        }
        if let Some(counting) = &probes.counting {
            let start = text.align(64);
            attach_thunk(text, counting)?;
            text.end_routine(b"__instrument_on_new_stack", start);
            routines.counting = Some((counting.shards, start));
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
