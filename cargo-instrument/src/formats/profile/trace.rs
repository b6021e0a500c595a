//! The trace events of a record. They stay on disk, and are read one chunk at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::first_words;
use super::layout::{
    ChunkHeader, Dropped, ENTER, EXIT, FUNCTION_BITS, Header, INHERITED, KIND_BITS, TICK_BITS, UNWOUND, event,
};

const CHUNK_HEADER: usize = size_of::<ChunkHeader>();
const FUNCTION_MASK: u64 = event(0, (1 << FUNCTION_BITS) - 1, 0);
const MAX_CHUNK_SIZE: u64 = 64 << 20;
const MAX_CHUNKS: u64 = 1 << 24;

/// Where a record's events are, and the clock that timed them.
#[derive(Clone, Debug)]
pub struct Trace {
    pub header: Header,
    /// Whether chunks that the program took are missing from the file.
    pub cut_short: bool,
    path: PathBuf,
    /// The file offsets that the chunks lie between.
    start: u64,
    end: u64,
}

/// One thread's stream of events.
#[derive(Clone, Debug)]
pub struct Track {
    pub process: u64,
    pub thread: u64,
    /// File offsets.
    chunks: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Enter,
    Exit,
    Unwound,
    Inherited,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventKind,
    /// The function's position in the catalog.
    pub function: usize,
    pub ticks: u64,
    /// Whether it opens no frame after all, and only marks the moment of a throw or a `longjmp`.
    pub is_throw: bool,
}

impl Trace {
    /// The trace of the record that has `size` bytes at offset `record` of the file.
    pub(super) fn new(path: &Path, record: u64, size: u64, header: &Header) -> Result<Self> {
        let chunk_size = header.chunk_size;
        ensure!(
            chunk_size > CHUNK_HEADER as u64 && chunk_size <= MAX_CHUNK_SIZE && chunk_size.is_multiple_of(8),
            "its chunks have {chunk_size} bytes, not a multiple of 8 from 40 bytes to 64 MiB"
        );
        let wanted = header.chunks_taken.min(header.chunk_limit).saturating_mul(chunk_size);
        let present = wanted.min(size.saturating_sub(header.chunks_offset));
        ensure!(present / chunk_size <= MAX_CHUNKS, "it has more than {MAX_CHUNKS} chunks");
        ensure!(present == 0 || header.ticks_per_second != 0, "its clock has no rate");
        let start = record + header.chunks_offset.min(size);
        // A program that failed to grow the file has asked for chunks that it never got.
        let cut_short = present < wanted && header.events_dropped <= Dropped::Unspecified as u64;
        Ok(Self { header: *header, cut_short, path: path.to_owned(), start, end: start + present })
    }

    /// The tracks, in the order that their threads began.
    pub fn tracks(&self) -> Result<Vec<Track>> {
        let mut file = self.open()?;
        let mut tracks = BTreeMap::new();
        let mut bytes = Vec::new();
        for offset in (self.start..self.end).step_by(self.header.chunk_size as usize) {
            let header = self.read_chunk(&mut file, offset, CHUNK_HEADER as u64, &mut bytes)?;
            if header.track != 0 {
                let new = || Track { process: header.process, thread: header.thread, chunks: Vec::new() };
                tracks.entry(header.track).or_insert_with(new).chunks.push(offset);
            }
        }
        Ok(tracks.into_values().collect())
    }

    /// Starts to read a track, whose events must name positions below `functions`.
    pub fn events<'a>(&'a self, track: &'a Track, functions: usize) -> Result<Events<'a>> {
        let file = self.open()?;
        Ok(Events { trace: self, file, chunks: &track.chunks, functions, bytes: Vec::new(), at: 0, offset: 0, base: 0 })
    }

    /// The clock's readings at the first and the last event of a track, if it has any.
    pub fn span(&self, track: &Track, functions: usize) -> Result<Option<(u64, u64)>> {
        let mut events = self.events(track, functions)?;
        let Some(first) = events.next()? else { return Ok(None) };
        // The last chunk may have been taken and never filled.
        events.chunks = &events.chunks[events.chunks.len().saturating_sub(2)..];
        let mut last = first.ticks;
        while let Some(event) = events.next()? {
            last = last.max(event.ticks);
        }
        Ok(Some((first.ticks, last)))
    }

    /// For the first of the `functions`, the bits of [`super::layout::unseen`]. The rest have none.
    pub fn unseen_ends(&self, functions: usize) -> Result<Vec<u8>> {
        let Header { counters_offset, shard_count, shard_stride, chunks_offset, .. } = self.header;
        let gap =
            chunks_offset.saturating_sub(counters_offset.saturating_add(shard_count.saturating_mul(shard_stride)));
        let (mut file, mut bytes) = (self.open()?, Vec::new());
        file.seek(SeekFrom::Start(self.start.saturating_sub(gap)))
            .and_then(|_| file.take(gap.min(functions as u64)).read_to_end(&mut bytes))
            .with_context(|| self.unreadable())?;
        Ok(bytes)
    }

    fn open(&self) -> Result<File> {
        File::open(&self.path).with_context(|| self.unreadable())
    }

    /// Reads up to `length` bytes of a chunk. One that ends within its header counts as unused.
    fn read_chunk(&self, file: &mut File, offset: u64, length: u64, bytes: &mut Vec<u8>) -> Result<ChunkHeader> {
        bytes.resize(length.min(self.end - offset) as usize, 0);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes)).with_context(|| self.unreadable())?;
        Ok(zerocopy::transmute!(first_words::<{ CHUNK_HEADER / 8 }>(bytes.get(..CHUNK_HEADER).unwrap_or_default())))
    }

    fn unreadable(&self) -> String {
        format!("cannot read the profile `{}`", self.path.display())
    }
}

/// Reads one track.
pub struct Events<'a> {
    trace: &'a Trace,
    file: File,
    /// The chunks after the current one.
    chunks: &'a [u64],
    functions: usize,
    /// The current chunk, the position in it, its file offset and its `base_ticks`.
    bytes: Vec<u8>,
    at: usize,
    offset: u64,
    base: u64,
}

impl Events<'_> {
    #[inline]
    pub fn next(&mut self) -> Result<Option<Event>> {
        loop {
            let word = self.peek();
            if word == 0 {
                if self.advance()? {
                    continue;
                }
                return Ok(None);
            }
            let function = ((word & FUNCTION_MASK) >> KIND_BITS) as usize;
            let kind = match word & ((1 << KIND_BITS) - 1) {
                ENTER if function < self.functions => EventKind::Enter,
                INHERITED if function < self.functions => EventKind::Inherited,
                EXIT => EventKind::Exit,
                UNWOUND => EventKind::Unwound,
                _ => return self.damaged(),
            };
            self.at += 8;
            let is_throw = kind == EventKind::Inherited && self.peek() == word - INHERITED + UNWOUND;
            self.at += 8 * usize::from(is_throw);
            let ticks = self.base.saturating_add(word >> (u64::BITS - TICK_BITS));
            return Ok(Some(Event { kind, function, ticks, is_throw }));
        }
    }

    /// The next word of the chunk, or 0 at its end.
    #[inline]
    fn peek(&self) -> u64 {
        self.bytes.get(self.at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
    }

    #[cold]
    fn advance(&mut self) -> Result<bool> {
        let Some(&offset) = self.chunks.split_off_first() else { return Ok(false) };
        let header = self.trace.read_chunk(&mut self.file, offset, self.trace.header.chunk_size, &mut self.bytes)?;
        (self.at, self.offset, self.base) = (CHUNK_HEADER, offset, header.base_ticks);
        Ok(true)
    }

    #[cold]
    fn damaged(&self) -> Result<Option<Event>> {
        bail!("{}: the event at byte {} is damaged", self.trace.unreadable(), self.offset + self.at as u64)
    }
}
