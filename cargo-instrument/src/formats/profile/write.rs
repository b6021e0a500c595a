//! Writes `.iprof` files.

use std::io::{self, Write};

use super::layout::{Header, MAGIC};
use super::recorder::Recorder;
use super::sections::version_of;
use super::{Profile, Record, post, timings};

impl Profile {
    /// Writes each record's catalog, counts and timings. Trace events are not written.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let recorder = |record: &Record| record.timings.as_ref().map_or_else(Recorder::default, |_| Recorder::Timings);
        let named = self.records.iter().map(|record| (record.catalog.compress(recorder(record)), record));
        let nameless = self.nameless.iter().map(|(stub, record)| (stub.compress(), record));
        for (index, (catalog, record)) in named.chain(nameless).enumerate() {
            let mut header = header(&catalog, record.calls.len() + record.block_counts.len());
            header.events_dropped = record.lacks_counts.into();
            let counters_end = header.counters_offset + header.shard_stride;
            let mut chunks = Vec::new();
            if let Some(timings) = &record.timings {
                (header.chunk_size, chunks) = timings::encode(timings);
                header.chunks_offset = counters_end;
                header.chunks_taken = 8 * chunks.len() as u64 / header.chunk_size;
                header.chunk_limit = header.chunks_taken;
                header.tracks_taken = timings.threads;
                header.ticks_per_second = timings::TICKS_PER_SECOND;
                header.probe_cost_ps = record.probe_cost_ps;
            }
            if index + 1 < self.records.len() + self.nameless.len() {
                header.length = counters_end + 8 * chunks.len() as u64;
            }
            let mut bytes = head(&header, &catalog);
            let words = record.calls.iter().chain(&record.block_counts).chain(&chunks);
            bytes.extend(words.flat_map(|word| word.to_le_bytes()));
            if index == 0 && !self.visits.is_empty() {
                post::list_visits(&mut bytes, &self.visits);
            }
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

/// All of a profile of one record but its counters, which come last.
pub fn without_counters(catalog: &[u8], counters: usize) -> Vec<u8> {
    head(&header(catalog, counters), catalog)
}

fn header(catalog: &[u8], counters: usize) -> Header {
    const SIZE: usize = size_of::<Header>();
    Header {
        magic: MAGIC,
        version: version_of(catalog),
        catalog_offset: SIZE as u64,
        catalog_length: catalog.len() as u64,
        counters_offset: (SIZE + catalog.len()).next_multiple_of(8) as u64,
        shard_count: 1,
        shard_stride: counters as u64 * 8,
        ..Header::default()
    }
}

fn head(header: &Header, catalog: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = header.words().into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(catalog);
    bytes.resize(header.counters_offset as usize, 0);
    bytes
}
