//! The trace events of a record. They stay on disk, and are read one chunk at a time. Only a ring is copied into memory,
//! since a running program overwrites it, and a report reads the events more than once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};

use super::chunks::Chunks;
use super::first_words;
use super::layout::{ChunkHeader, ENTER, EXIT, Header, INHERITED, TRAILER_TAG, Trailer, UNWOUND, parts};
use super::post::{Bytes, Opened};
use crate::model::probe::TraceKeep;

type File = Box<dyn Bytes>;

const CHUNK_HEADER: usize = size_of::<ChunkHeader>();
const TRAILER: usize = size_of::<Trailer>();

/// Where a record's events are, and the clock that timed them.
#[derive(Clone, Debug)]
pub struct Trace {
    pub header: Header,
    /// Whether chunks that the program took are missing from the file.
    pub cut_short: bool,
    pub keep: TraceKeep,
    /// A call that ended sooner has no events.
    pub min_ns: u64,
    path: PathBuf,
    chunks: Chunks,
    /// The tracks of a ring, as they were when first asked for.
    ring: OnceLock<Vec<Track>>,
}

/// One thread's stream of events.
#[derive(Clone, Debug, Default)]
pub struct Track {
    pub process: u64,
    pub thread: u64,
    pub name: Option<String>,
    /// The step of the clock, where that is coarse enough to matter. Else 0.
    pub resolution_ns: u64,
    /// Whether its earlier events were overwritten. It then opens with the frames that were open, as inherited ones.
    pub lost_start: bool,
    chunks: Vec<Chunk>,
}

#[derive(Clone, Debug)]
struct Chunk {
    offset: u64,
    sequence: u64,
    /// How many of its first events repeat what the chunks before it say.
    restated: u64,
    /// Its header and events, if it is of a ring.
    copy: Option<Arc<[u8]>>,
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
    pub(super) fn new(path: &Path, header: &Header, chunks: Chunks, keep: TraceKeep, min_ns: u64) -> Self {
        let (path, ring) = (path.to_owned(), OnceLock::new());
        Self { header: *header, cut_short: chunks.cut_short, keep, min_ns, path, chunks, ring }
    }

    /// Whether it is a ring in which later events have taken the place of earlier ones.
    pub fn has_wrapped(&self) -> bool {
        self.keep == TraceKeep::Last && self.header.chunks_taken > self.header.chunk_limit
    }

    /// The tracks, in the order that their threads began.
    pub fn tracks(&self) -> Result<Vec<Track>> {
        if let Some(tracks) = self.ring.get() {
            return Ok(tracks.clone());
        }
        let mut file = self.open()?;
        let mut tracks = self.find_tracks(&mut file).with_context(|| self.unreadable())?;
        if self.keep == TraceKeep::First {
            return Ok(tracks.into_values().collect());
        }
        for (&number, track) in &mut tracks {
            self.copy_latest(&mut file, number, track).with_context(|| self.unreadable())?;
        }
        Ok(self.ring.get_or_init(|| tracks.into_values().collect()).clone())
    }

    fn find_tracks(&self, file: &mut File) -> io::Result<BTreeMap<u64, Track>> {
        let mut tracks = BTreeMap::new();
        // For each track, the sequence of the chunk that named it.
        let mut named = BTreeMap::new();
        for offset in self.chunks.offsets() {
            let Some((ChunkHeader { track: number, process, thread, .. }, trailer)) = self.ends(file, offset)? else {
                continue;
            };
            let track = tracks.entry(number).or_insert_with(|| Track { process, thread, ..Track::default() });
            let Trailer { sequence, restated, resolution_ns, name, .. } = trailer.unwrap_or_default();
            if name[0] != 0 && named.get(&number).is_none_or(|&earlier| earlier <= sequence) {
                let bytes = name.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
                track.name = Some(String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned());
                named.insert(number, sequence);
            }
            track.resolution_ns = track.resolution_ns.max(resolution_ns);
            if trailer.is_some() || self.keep == TraceKeep::First {
                track.chunks.push(Chunk { offset, sequence, restated, copy: None });
            }
        }
        Ok(tracks)
    }

    /// Keeps a track's chunks from the last gap in their sequence. The latest is copied first, so that a program which
    /// runs on can only shorten the result at its start.
    fn copy_latest(&self, file: &mut File, number: u64, track: &mut Track) -> io::Result<()> {
        track.chunks.sort_by_key(|chunk| chunk.sequence);
        let (mut kept, mut bytes) = (Vec::<Chunk>::new(), Vec::new());
        while let Some(chunk) = track.chunks.pop()
            && kept.last().is_none_or(|later| later.sequence.checked_sub(1) == Some(chunk.sequence))
        {
            self.chunks.read(file, chunk.offset, self.chunks.size, &mut bytes)?;
            let now = self.ends(file, chunk.offset)?;
            if now.and_then(|(header, trailer)| Some((header.track, trailer?.sequence)))
                != Some((number, chunk.sequence))
            {
                break;
            }
            let events = super::words(&bytes[CHUNK_HEADER..]).take_while(|&word| word != 0).count();
            kept.push(Chunk { copy: Some(bytes[..CHUNK_HEADER + 8 * events].into()), ..chunk });
        }
        kept.reverse();
        if let Some(first) = kept.first_mut() {
            (track.lost_start, first.restated) = (first.sequence != 0, 0);
        }
        track.chunks = kept;
        Ok(())
    }

    /// The header and the trailer of a chunk that is in use.
    fn ends(&self, file: &mut File, offset: u64) -> io::Result<Option<(ChunkHeader, Option<Trailer>)>> {
        let mut bytes = Vec::new();
        self.chunks.read(file, offset, CHUNK_HEADER as u64, &mut bytes)?;
        let header = chunk_header(&bytes);
        if header.track == 0 || self.chunks.size < (CHUNK_HEADER + TRAILER) as u64 {
            return Ok((header.track != 0).then_some((header, None)));
        }
        self.chunks.read(file, offset + self.chunks.size - TRAILER as u64, TRAILER as u64, &mut bytes)?;
        let trailer: Trailer = zerocopy::transmute!(first_words::<{ TRAILER / 8 }>(&bytes));
        Ok(Some((header, (trailer.end == 0 && trailer.tag == TRAILER_TAG).then_some(trailer))))
    }

    /// Starts to read a track, whose events must name positions below `functions`.
    pub fn events<'a>(&'a self, track: &'a Track, functions: usize) -> Result<Events<'a>> {
        let (file, bytes) = (self.open()?, Cow::default());
        Ok(Events { trace: self, file, chunks: &track.chunks, functions, bytes, at: 0, offset: 0, base: 0 })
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
        file.seek(SeekFrom::Start(self.chunks.start.saturating_sub(gap)))
            .and_then(|_| file.take(gap.min(functions as u64)).read_to_end(&mut bytes))
            .with_context(|| self.unreadable())?;
        Ok(bytes)
    }

    fn open(&self) -> Result<File> {
        Opened::new(&self.path).and_then(Opened::unpacked).with_context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("cannot read the profile `{}`", self.path.display())
    }
}

/// A chunk that ends within its header counts as unused.
fn chunk_header(bytes: &[u8]) -> ChunkHeader {
    zerocopy::transmute!(first_words::<{ CHUNK_HEADER / 8 }>(bytes.get(..CHUNK_HEADER).unwrap_or_default()))
}

/// Reads one track.
pub struct Events<'a> {
    trace: &'a Trace,
    file: File,
    /// The chunks after the current one.
    chunks: &'a [Chunk],
    functions: usize,
    /// The current chunk, the position in it, its file offset and its `base_ticks`.
    bytes: Cow<'a, [u8]>,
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
            let (kind, function, ticks) = parts(word);
            let function = function as usize;
            let kind = match kind {
                ENTER if function < self.functions => EventKind::Enter,
                INHERITED if function < self.functions => EventKind::Inherited,
                EXIT => EventKind::Exit,
                UNWOUND => EventKind::Unwound,
                _ => return self.damaged(),
            };
            self.at += 8;
            let is_throw = kind == EventKind::Inherited && self.peek() == word - INHERITED + UNWOUND;
            self.at += 8 * usize::from(is_throw);
            let ticks = self.base.saturating_add(ticks);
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
        let Some(chunk) = self.chunks.split_off_first() else { return Ok(false) };
        let Trace { chunks, .. } = self.trace;
        match &chunk.copy {
            Some(copy) => self.bytes = Cow::Borrowed(copy),
            None => {
                let read = chunks.read(&mut self.file, chunk.offset, chunks.size, self.bytes.to_mut());
                read.with_context(|| self.trace.unreadable())?;
            }
        }
        self.at = CHUNK_HEADER + 8 * chunk.restated.min(chunks.size / 8) as usize;
        (self.offset, self.base) = (chunk.offset, chunk_header(&self.bytes).base_ticks);
        Ok(true)
    }

    #[cold]
    fn damaged(&self) -> Result<Option<Event>> {
        bail!("{}: the event at byte {} is damaged", self.trace.unreadable(), self.offset + self.at as u64)
    }
}
