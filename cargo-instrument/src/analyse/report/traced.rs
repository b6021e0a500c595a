//! One trace among the profiles of a report.

use std::cell::OnceCell;

use anyhow::Result;

use crate::formats::profile::trace::Trace;
use crate::matching::RowsOf;

/// A trace, and the row of each function that its events name.
pub struct Traced {
    pub trace: Trace,
    pub module: String,
    pub rows: RowsOf,
    /// Whether its file was found in a folder, where damage to one must not spoil the others.
    in_folder: bool,
    /// Why some of its events could not be read.
    pub damage: OnceCell<String>,
    /// In a window, the clock's readings that its events lie between.
    pub after_ticks: Option<u64>,
    pub until_ticks: Option<u64>,
}

impl Traced {
    pub fn new(trace: Trace, module: String, rows: RowsOf, in_folder: bool) -> Self {
        Self { trace, module, rows, in_folder, damage: OnceCell::new(), after_ticks: None, until_ticks: None }
    }

    /// What tells it from the traces of other runs, and stays the same in a copy.
    pub fn run(&self) -> [u64; 2] {
        [self.trace.header.start_unix_ns, self.trace.header.start_ticks]
    }

    /// Leaves out whatever a running program adds from now on.
    pub fn stop_at_last_event(&mut self) -> Result<()> {
        for track in self.tolerating(self.trace.tracks())? {
            let span = self.tolerating(self.trace.span(&track, self.rows.len()))?;
            self.until_ticks = self.until_ticks.max(span.map(|(_, last)| last));
        }
        Ok(())
    }

    /// Passes on what was read of the trace. Damage in a folder's profile reads as the end of the events.
    pub fn tolerating<T: Default>(&self, read: Result<T>) -> Result<T> {
        match read {
            Err(error) if self.in_folder => {
                self.damage.get_or_init(|| format!("{error:#}"));
                Ok(T::default())
            }
            read => read,
        }
    }

    pub fn has_lost_events(&self) -> bool {
        self.trace.header.events_dropped != 0 || self.trace.cut_short || self.damage.get().is_some()
    }

    /// Whether the only calls without events are those under `trace-min`.
    pub fn has_every_long_call(&self) -> bool {
        !self.has_lost_events() && !self.trace.has_wrapped()
    }
}
