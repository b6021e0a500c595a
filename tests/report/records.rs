//! Builds profiles byte by byte, apart from the tool's own writer.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::layout::{self, ChunkHeader, Header};

pub const CHUNK_EVENTS: usize = 4;
pub const CHUNK_SIZE: usize = size_of::<ChunkHeader>() + 8 * CHUNK_EVENTS;

pub struct Record {
    pub header: Header,
    pub catalog: Value,
    calls: Vec<u64>,
    chunks: Vec<Vec<u64>>,
    /// The section of that name, which makes it a record of version 2.
    recorder: Option<Value>,
}

impl Record {
    /// Each function is a name, a label and its calls. The `n`th takes `100 * (n + 1)` bytes.
    pub fn new(module: &str, build: &str, functions: &[(&str, &str, u64)]) -> Self {
        let listed = functions.iter().enumerate().map(|(id, (name, label, _))| {
            json!({"id": id, "name": name, "symbol": name, "label": label, "size": 100 * (id + 1)})
        });
        Self {
            header: Header { magic: layout::MAGIC, version: layout::VERSION, shard_count: 2, ..Header::default() },
            catalog: json!({"module": module, "build": build, "functions": listed.collect::<Vec<_>>()}),
            calls: functions.iter().map(|function| function.2).collect(),
            chunks: Vec::new(),
            recorder: None,
        }
    }

    /// Sets a field of one function in the catalog.
    pub fn with(mut self, index: usize, field: &str, value: impl Into<Value>) -> Self {
        self.catalog["functions"][index][field] = value.into();
        self
    }

    /// Adds a thread of process 7. Each event is a kind, a function's index and a time in nanoseconds.
    pub fn track(mut self, thread: u64, events: &[(u64, u64, u64)]) -> Self {
        self.header.tracks_taken += 1;
        for events in events.chunks(CHUNK_EVENTS) {
            let ChunkHeader { track, process, thread, base_ticks } =
                ChunkHeader { track: self.header.tracks_taken, process: 7, thread, base_ticks: 2 * events[0].2 };
            let event = |&(kind, function, ns): &(u64, u64, u64)| {
                let ticks = 2 * ns - base_ticks;
                assert!(ticks < 1 << layout::TICK_BITS);
                layout::event(kind, function, ticks)
            };
            self.chunks
                .push([track, process, thread, base_ticks].into_iter().chain(events.iter().map(event)).collect());
        }
        self.header = Header {
            chunk_size: CHUNK_SIZE as u64,
            chunk_limit: 1 << 20,
            chunks_taken: self.chunks.len() as u64,
            ticks_per_second: 2_000_000_000,
            start_unix_ns: 1_800_000_000_000_000_000,
            probe_cost_ps: 25_500,
            ..self.header
        };
        self
    }

    pub fn recorder(mut self, recorder: Value) -> Self {
        (self.header.version, self.recorder) = (2, Some(recorder));
        self
    }

    /// Makes it a record of `time`, with one tree. Each path is its parent's number, a function, its calls, its timed
    /// calls and its self time. Each length is a function, a time and the calls that took it. Times are nanoseconds.
    pub fn timings(mut self, paths: &[(u64, u64, u64, u64, u64)], lengths: &[(u64, u64, u64)], cost: u64) -> Self {
        let mut chunk = vec![1, 0, cost, 0, 0];
        for &(parent, function, calls, timed_calls, self_ns) in paths {
            chunk.extend([layout::event(1, function, parent), calls, timed_calls, self_ns, 0]);
        }
        for of_function in lengths.chunk_by(|one, next| one.0 == next.0) {
            chunk.extend(
                of_function.iter().flat_map(|&(function, ns, calls)| [layout::event(3, function, 0), ns, calls]),
            );
            let (function, longest, _) = *of_function.iter().max().unwrap();
            chunk.extend([layout::event(4, function, 0), longest]);
        }
        let (chunk_size, ticks_per_second) = (8 * chunk.len() as u64, 1_000_000_000);
        self.header =
            Header { chunk_size, chunk_limit: 1, chunks_taken: 1, tracks_taken: 1, ticks_per_second, ..self.header };
        self.chunks = vec![chunk];
        self.recorder(json!({"chunks": "timings"}))
    }

    /// Deals the chunks out of two halves in turn, as two threads would, with an unused chunk after each.
    pub fn interleaved(mut self) -> Self {
        let (first, second): (Vec<_>, Vec<_>) = self.chunks.iter().cloned().partition(|chunk| chunk[0] == 1);
        let turn =
            |index: usize| [first.get(index), second.get(index), None].map(|chunk| chunk.cloned().unwrap_or_default());
        self.chunks = (0..self.chunks.len()).flat_map(turn).collect();
        self.header.chunks_taken = self.chunks.len() as u64;
        self
    }

    pub fn bytes(&self, is_last: bool) -> Vec<u8> {
        let packed = |content: &Value| gzip(content.to_string().as_bytes());
        let section = |tag: &[u8], content: Vec<u8>| [tag, &(content.len() as u64).to_le_bytes(), &content].concat();
        let catalog = match &self.recorder {
            Some(recorder) => {
                [section(b"function", packed(&self.catalog)), section(b"recorder", packed(recorder))].concat()
            }
            None => packed(&self.catalog),
        };
        self.bytes_around(&catalog, is_last)
    }

    /// The same with these bytes for its catalog.
    pub fn bytes_around(&self, catalog: &[u8], is_last: bool) -> Vec<u8> {
        let mut h = self.header;
        h.catalog_offset = size_of::<Header>() as u64;
        h.catalog_length = catalog.len() as u64;
        h.counters_offset = (h.catalog_offset + h.catalog_length).next_multiple_of(64);
        h.shard_stride = 8 * (self.calls.len() as u64 + 1);
        let counters_end = h.counters_offset + 2 * h.shard_stride;
        h.chunks_offset = if h.chunk_size == 0 { 0 } else { counters_end };
        h.length = if is_last { 0 } else { counters_end + self.chunks.len() as u64 * h.chunk_size };
        let mut bytes = zerocopy::IntoBytes::as_mut_bytes(&mut h).to_vec();
        bytes.extend(catalog);
        bytes.resize(h.counters_offset as usize, 0);
        let halves = self.calls.iter().map(|calls| calls / 2).chain([0]);
        let rests = self.calls.iter().map(|calls| calls - calls / 2).chain([0]);
        bytes.extend(rests.chain(halves).flat_map(u64::to_le_bytes));
        for chunk in &self.chunks {
            let end = bytes.len() + h.chunk_size as usize;
            bytes.extend(chunk.iter().flat_map(|word| word.to_le_bytes()));
            bytes.resize(end, 0);
        }
        bytes
    }

    pub fn save(&self, folder: impl AsRef<Path>, name: &str) {
        let path = folder.as_ref().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, self.bytes(true)).unwrap();
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

/// A count profile with a label that never ran, a skipped function and one that is inlined too.
pub fn game() -> Record {
    let functions = [
        ("game::main", "game", 1),
        ("game::physics::step::<f32>", "physics", 1200),
        ("game::physics::step::<f64>", "physics", 0),
        ("audio::mix", "audio", 0),
        ("<alloc::vec::Vec<game::physics::Body> as core::ops::drop::Drop>::drop", "game", 30),
        ("tiny", "asm", 0),
    ];
    Record::new("game", "one", &functions)
        .with(5, "skipped", "too short for a jump")
        .with(3, "inlined", true)
        .with(1, "symbol", "_Rf32")
        .with(2, "symbol", "_Rf64")
}
