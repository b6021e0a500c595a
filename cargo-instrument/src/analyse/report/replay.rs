//! Turns trace events into each thread's balanced sequence of entries and exits, on one clock for all profiles.
//! Memory follows the depth of the stack, not the number of events.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::summary::{Summary, Traced};
use crate::formats::profile::layout::Header;
use crate::formats::profile::trace::{Event, EventKind, Events, Track};
use crate::matching::RowId;

/// Far above what any thread's stack can hold.
const MAX_DEPTH: usize = 1 << 23;

/// A frame opens or closes. A frame that is open at its thread's last event closes there, as `Unwound`.
#[derive(Clone, Copy)]
pub struct Step {
    pub kind: EventKind,
    pub row: RowId,
    /// Since the first profile began. It never runs backwards within a thread.
    pub ns: u64,
    /// Whether the frame closes only because the events after this were lost.
    pub lost_end: bool,
}

impl Step {
    pub fn opens(self) -> bool {
        matches!(self.kind, EventKind::Enter | EventKind::Inherited)
    }
}

/// A thread of the traced program. It has a track in each instrumented module that it ran in.
pub struct Thread<'a> {
    pub process: u64,
    /// Its id in the operating system. If an earlier thread of the report has the same, it gets a spare number.
    pub id: u64,
    /// The first encloses the others in time, and its clock serves them all.
    tracks: Vec<(&'a Traced, Track)>,
    /// When the first track's profile began.
    origin_ns: u64,
}

/// Every thread of every trace.
pub fn threads(summary: &Summary) -> Result<Vec<Thread<'_>>> {
    let mut tracks = Vec::new();
    for traced in &summary.traces {
        for track in traced.tolerating(traced.trace.tracks())? {
            let span = traced.tolerating(traced.trace.span(&track, traced.rows.len()))?;
            tracks.extend(span.map(|span| (span, traced, track)));
        }
    }
    tracks.sort_by_key(|(span, ..)| span.0);
    let epoch = start_unix_ns(summary);
    let mut threads: Vec<Thread> = Vec::new();
    let mut latest = HashMap::<(u64, u64), (usize, u64)>::new();
    for ((first, last), traced, track) in tracks {
        let key = (track.process, track.thread);
        match latest.get(&key) {
            Some(&(index, end)) if first <= end && threads[index].shares_a_process_with(traced) => {
                threads[index].tracks.push((traced, track));
            }
            _ => {
                latest.insert(key, (threads.len(), last));
                let origin_ns = traced.trace.header.start_unix_ns.saturating_sub(epoch);
                threads.push(Thread { process: key.0, id: key.1, tracks: vec![(traced, track)], origin_ns });
            }
        }
    }
    let mut spare = threads.iter().map(|thread| thread.id).max().unwrap_or(0);
    let mut used = HashSet::new();
    for thread in &mut threads {
        if !used.insert((thread.process, thread.id)) {
            spare = spare.wrapping_add(1);
            thread.id = spare;
        }
    }
    Ok(threads)
}

/// How many threads the program had. One thread has several tracks in a trace if, say, a signal interrupted a probe.
pub fn count(threads: &[Thread]) -> usize {
    let mut seen = HashSet::new();
    let is_new = |thread: &&Thread| {
        let keys =
            thread.tracks.iter().map(|(traced, track)| (std::ptr::from_ref(*traced), track.process, track.thread));
        keys.filter(|&key| !seen.insert(key)).count() == 0
    };
    threads.iter().filter(is_new).count()
}

/// When the first profile began, if any knew the date.
pub fn start_unix_ns(summary: &Summary) -> u64 {
    let starts = summary.traces.iter().map(|traced| traced.trace.header.start_unix_ns);
    starts.filter(|&start| start != 0).min().unwrap_or(0)
}

fn ns_per_tick(header: &Header) -> f64 {
    1e9 / header.ticks_per_second as f64
}

impl Thread<'_> {
    pub fn module(&self) -> &str {
        &self.tracks[0].0.module
    }

    /// Whether `other` is from another module of the same process. Process ids repeat from run to run, so the time
    /// between the two profiles' starts must also be the same by their tick counters as by the wall clock.
    fn shares_a_process_with(&self, other: &Traced) -> bool {
        let (ours, theirs) = (&self.tracks[0].0.trace.header, &other.trace.header);
        let by_clock = (theirs.start_ticks as f64 - ours.start_ticks as f64) * ns_per_tick(ours);
        let by_date = theirs.start_unix_ns as f64 - ours.start_unix_ns as f64;
        self.tracks.iter().all(|(traced, _)| traced.module != other.module)
            && (ns_per_tick(ours) / ns_per_tick(theirs) - 1.0).abs() < 0.05
            && (by_clock - by_date).abs() < 1e8 + 0.05 * by_date.abs()
    }

    pub fn replay(&self, mut visit: impl FnMut(Step) -> Result<()>) -> Result<()> {
        let header = &self.tracks[0].0.trace.header;
        let scale = ns_per_tick(header);
        let mut cursors = self.tracks.iter().map(Cursor::new).collect::<Result<Vec<_>>>()?;
        // Each open frame's function, and the position in `cursors` of the track that it is from.
        let mut stack: Vec<(RowId, usize)> = Vec::new();
        let mut ns = 0;
        while let Some((index, event)) = earliest(&cursors) {
            let cursor = &mut cursors[index];
            cursor.next = cursor.events.next().or_else(|error| cursor.traced.tolerating(Err(error)))?;
            let elapsed = (event.ticks.saturating_sub(header.start_ticks) as f64 * scale) as u64;
            ns = self.origin_ns.saturating_add(elapsed).max(ns);
            if let EventKind::Enter | EventKind::Inherited = event.kind {
                ensure!(stack.len() < MAX_DEPTH, "calls in `{}` nest over {MAX_DEPTH} deep", self.module());
                let row = cursor.traced.rows[event.function];
                cursor.open += 1;
                stack.push((row, index));
                visit(Step { kind: event.kind, row, ns, lost_end: false })?;
            } else if cursor.closed_early > 0 {
                cursor.closed_early -= 1;
            } else if cursor.open > 0 {
                // If frames of another module lie above this one, unwinding left them. That module writes their exit
                // events only later, so they are closed here and those events are ignored.
                while let Some((row, owner)) = stack.pop() {
                    cursors[owner].open -= 1;
                    if owner == index {
                        visit(Step { kind: event.kind, row, ns, lost_end: false })?;
                        break;
                    }
                    cursors[owner].closed_early += 1;
                    visit(Step { kind: EventKind::Unwound, row, ns, lost_end: false })?;
                }
            }
        }
        let lost_end = self.tracks.iter().any(|(traced, _)| traced.has_lost_events());
        stack.into_iter().rev().try_for_each(|(row, _)| visit(Step { kind: EventKind::Unwound, row, ns, lost_end }))
    }
}

struct Cursor<'a> {
    events: Events<'a>,
    next: Option<Event>,
    traced: &'a Traced,
    /// Its frames on the stack.
    open: usize,
    /// Its frames that are off the stack, though their exit events are still to come.
    closed_early: usize,
}

impl<'a> Cursor<'a> {
    fn new((traced, track): &'a (&Traced, Track)) -> Result<Self> {
        let mut events = traced.trace.events(track, traced.rows.len())?;
        Ok(Self { next: events.next()?, events, traced, open: 0, closed_early: 0 })
    }
}

#[inline]
fn earliest(cursors: &[Cursor]) -> Option<(usize, Event)> {
    match cursors {
        [only] => Some((0, only.next?)),
        _ => {
            let pending = cursors.iter().enumerate().filter_map(|(index, cursor)| Some((index, cursor.next?)));
            pending.min_by_key(|(_, event)| event.ticks)
        }
    }
}
