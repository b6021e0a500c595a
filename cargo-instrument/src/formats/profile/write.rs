//! Writes `.iprof` files.

use std::io::{self, Write};

use super::Profile;
use super::layout::{Header, MAGIC};
use super::sections::version_of;

impl Profile {
    /// Writes each record's catalog and counts. Trace events are not written.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const HEADER: usize = size_of::<Header>();
        for (index, record) in self.records.iter().enumerate() {
            let catalog = record.catalog.compress();
            let counters_offset = (HEADER + catalog.len()).next_multiple_of(8);
            let shard_size = record.catalog.counter_count() * 8;
            let length = if index + 1 == self.records.len() { 0 } else { counters_offset + shard_size };
            let header = Header {
                magic: MAGIC,
                version: version_of(&catalog),
                length: length as u64,
                catalog_offset: HEADER as u64,
                catalog_length: catalog.len() as u64,
                counters_offset: counters_offset as u64,
                shard_count: 1,
                shard_stride: shard_size as u64,
                events_dropped: record.lacks_counts.into(),
                ..Header::default()
            };
            let mut bytes: Vec<u8> = header.words().into_iter().flat_map(u64::to_le_bytes).collect();
            bytes.extend(catalog);
            bytes.resize(counters_offset, 0);
            bytes.extend(record.calls.iter().chain(&record.block_counts).flat_map(|count| count.to_le_bytes()));
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}
