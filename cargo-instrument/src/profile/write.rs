//! Writes `.iprof` files.

use std::io::{self, Write};

use super::Profile;
use super::layout::{Header, MAGIC, VERSION};

impl Profile {
    /// Writes each record's catalog and counts. Trace events are not written.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const HEADER: usize = size_of::<Header>();
        for (index, record) in self.records.iter().enumerate() {
            let catalog = record.catalog.compress();
            let counters_offset = (HEADER + catalog.len()).next_multiple_of(8);
            let shard_size = record.calls.len() * 8;
            let length = if index + 1 == self.records.len() { 0 } else { counters_offset + shard_size };
            // The fields of `Header` from `length` to `shard_stride`. Those after them describe a trace, and stay 0.
            let places = [length, HEADER, catalog.len(), counters_offset, 1, shard_size].map(|field| field as u64);
            let mut bytes: Vec<u8> = [MAGIC, VERSION].into_iter().chain(places).flat_map(u64::to_le_bytes).collect();
            bytes.resize(HEADER, 0);
            bytes.extend(catalog);
            bytes.resize(counters_offset, 0);
            bytes.extend(record.calls.iter().flat_map(|calls| calls.to_le_bytes()));
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}
