//! Turns trace events into each thread's balanced sequence of entries and exits, on one clock for all profiles.
//! Memory follows the depth of the stack, not the number of events.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::summary::Summary;
use super::traced::Traced;
use crate::formats::profile::layout::{Header, unseen};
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
    /// Whether the call may have gone on after the frame closes, in code without probes.
    pub unseen_end: bool,
    /// Whether the frame closes only because the events end.
    pub is_under_way: bool,
}

impl Step {
    fn new(kind: EventKind, row: RowId, ns: u64) -> Self {
        Self { kind, row, ns, lost_end: false, unseen_end: false, is_under_way: false }
    }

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
    /// Whether it has an event in the window, if there is one.
    is_active: bool,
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
        let (key, is_active) = ((track.process, track.thread), Some(last) > traced.after_ticks);
        match latest.get(&key) {
            Some(&(index, end)) if first <= end && threads[index].shares_a_process_with(traced) => {
                threads[index].tracks.push((traced, track));
                threads[index].is_active |= is_active;
            }
            _ => {
                latest.insert(key, (threads.len(), last));
                let origin_ns = traced.trace.header.start_unix_ns.saturating_sub(epoch);
                threads.push(Thread { process: key.0, id: key.1, tracks: vec![(traced, track)], origin_ns, is_active });
            }
        }
    }
    threads.retain(|thread| thread.is_active);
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

    /// The name that the program gave it.
    pub fn own_name(&self) -> Option<&str> {
        self.tracks.iter().find_map(|(_, track)| track.name.as_deref())
    }

    pub fn name(&self) -> String {
        self.own_name().map_or_else(|| format!("thread {}", self.id), str::to_owned)
    }

    pub fn resolution_ns(&self) -> u64 {
        self.tracks.iter().map(|(_, track)| track.resolution_ns).max().unwrap_or(0)
    }

    /// When its profile began.
    pub fn origin_ns(&self) -> u64 {
        self.origin_ns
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

    /// In a window, the frames that are open at its start come first, as inherited ones.
    pub fn replay(&self, mut visit: impl FnMut(Step) -> Result<()>) -> Result<()> {
        let header = &self.tracks[0].0.trace.header;
        let scale = ns_per_tick(header);
        let ns_at = |ticks: u64| {
            self.origin_ns.saturating_add((ticks.saturating_sub(header.start_ticks) as f64 * scale) as u64)
        };
        let after = self.tracks.iter().filter_map(|(traced, _)| traced.after_ticks).max();
        let until = self.tracks.iter().filter_map(|(traced, _)| traced.until_ticks).max().unwrap_or(u64::MAX);
        let has_begun = Cell::new(after.is_none());
        let mut visit = |step| if has_begun.get() { visit(step) } else { Ok(()) };
        let mut cursors = self.tracks.iter().map(Cursor::new).collect::<Result<Vec<_>>>()?;
        let mut stack: Vec<Frame> = Vec::new();
        // How many frames, from the outermost, were open at the last throw.
        let mut thrown_through = 0;
        let mut ns = 0;
        while let Some((index, event)) = earliest(&cursors).filter(|(_, event)| event.ticks <= until) {
            if let Some(after) = after.filter(|&after| !has_begun.get() && event.ticks > after) {
                has_begun.set(true);
                ns = ns.max(ns_at(after));
                stack.iter().try_for_each(|frame| visit(Step::new(EventKind::Inherited, frame.row, ns)))?;
            }
            let cursor = &mut cursors[index];
            cursor.advance()?;
            let now = ns_at(event.ticks).max(ns);
            if event.is_throw {
                ns = now;
                close_thrown_frames(&mut stack, &mut cursors, ns, &mut visit)?;
                thrown_through = stack.len();
            } else if let EventKind::Enter | EventKind::Inherited = event.kind {
                ensure!(stack.len() < MAX_DEPTH, "calls in `{}` nest over {MAX_DEPTH} deep", self.module());
                let (row, unseen) = (cursor.traced.rows[event.function], cursor.unseen.get(event.function));
                (ns, thrown_through) = (now, thrown_through.min(stack.len()));
                cursor.open += 1;
                stack.push(Frame { row, cursor: index as u32, unseen: unseen.copied().unwrap_or(0) });
                visit(Step::new(event.kind, row, ns))?;
            } else if cursor.closed_early > 0 {
                cursor.closed_early -= 1;
            } else if cursor.open > 0 {
                while let Some(Frame { row, cursor: owner, unseen }) = stack.pop() {
                    // Another module's frames above this one were left by unwinding, which it has yet to notice.
                    let is_foreign = owner as usize != index;
                    let kind = if is_foreign { EventKind::Unwound } else { event.kind };
                    // Such a frame ended at some time since the step before. It is given none of that time.
                    let is_late = is_foreign || (kind == EventKind::Unwound && unseen & unseen::UNWINDING != 0);
                    ns = if is_late { ns } else { now };
                    let unseen_end = (is_late && stack.len() >= thrown_through) || unseen & unseen::TAIL_CALL != 0;
                    cursors[owner as usize].open -= 1;
                    cursors[owner as usize].closed_early += usize::from(is_foreign);
                    visit(Step { unseen_end, ..Step::new(kind, row, ns) })?;
                    if !is_foreign {
                        break;
                    }
                }
            }
        }
        let lost_end = self.tracks.iter().any(|(traced, _)| traced.has_lost_events());
        let close =
            |frame: &Frame| Step { lost_end, is_under_way: true, ..Step::new(EventKind::Unwound, frame.row, ns) };
        stack.iter().rev().map(close).try_for_each(visit)
    }
}

struct Frame {
    row: RowId,
    /// The track that it came from.
    cursor: u32,
    /// Its function's bits of [`unseen`].
    unseen: u8,
}

/// Closes the frames that a throw leaves. A module finds that a frame is gone only at its next probe, which may be
/// much later, so these are the innermost frames whose tracks say next that they were unwound, or say no more.
fn close_thrown_frames(
    stack: &mut Vec<Frame>,
    cursors: &mut [Cursor],
    ns: u64,
    visit: &mut impl FnMut(Step) -> Result<()>,
) -> Result<()> {
    while let Some(frame) = stack.last() {
        let goes_on = cursors.iter().any(|cursor| cursor.next.is_some());
        let cursor = &mut cursors[frame.cursor as usize];
        let unseen_end = match cursor.next {
            Some(Event { kind: EventKind::Unwound, .. }) => false,
            None if goes_on => true,
            _ => break,
        };
        cursor.advance()?;
        if cursor.closed_early > 0 && !unseen_end {
            cursor.closed_early -= 1;
            continue;
        }
        cursor.open -= 1;
        visit(Step { unseen_end, ..Step::new(EventKind::Unwound, frame.row, ns) })?;
        stack.pop();
    }
    Ok(())
}

struct Cursor<'a> {
    events: Events<'a>,
    next: Option<Event>,
    traced: &'a Traced,
    /// The bits of [`unseen`], by the function's index in the catalog.
    unseen: Vec<u8>,
    /// Its frames on the stack.
    open: usize,
    /// Its frames that are off the stack, though their exit events are still to come.
    closed_early: usize,
}

impl<'a> Cursor<'a> {
    fn new((traced, track): &'a (&Traced, Track)) -> Result<Self> {
        let mut events = traced.trace.events(track, traced.rows.len())?;
        let unseen = traced.trace.unseen_ends(traced.rows.len())?;
        Ok(Self { next: events.next()?, events, traced, unseen, open: 0, closed_early: 0 })
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if self.next.is_some() {
            self.next = self.events.next().or_else(|error| self.traced.tolerating(Err(error)))?;
        }
        Ok(())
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
