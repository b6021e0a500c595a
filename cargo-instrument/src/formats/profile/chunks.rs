//! Where a record's chunks are in its file.

use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Result, ensure};

use super::layout::{ChunkHeader, Dropped, Header};

const MAX_CHUNK_SIZE: u64 = 64 << 20;
const MAX_CHUNKS: u64 = 1 << 24;

#[derive(Clone, Copy, Debug)]
pub struct Chunks {
    /// The file offsets that the chunks lie between.
    pub start: u64,
    pub end: u64,
    pub size: u64,
    /// Whether chunks that the program took are missing from the file.
    pub cut_short: bool,
}

impl Chunks {
    /// Those of the record that has `length` bytes at offset `record` of the file.
    pub fn new(record: u64, length: u64, header: &Header) -> Result<Self> {
        let size = header.chunk_size;
        ensure!(
            size > size_of::<ChunkHeader>() as u64 && size <= MAX_CHUNK_SIZE && size.is_multiple_of(8),
            "its chunks have {size} bytes, not a multiple of 8 from 40 bytes to 64 MiB"
        );
        let wanted = header.chunks_taken.min(header.chunk_limit).saturating_mul(size);
        let present = wanted.min(length.saturating_sub(header.chunks_offset));
        ensure!(present / size <= MAX_CHUNKS, "it has more than {MAX_CHUNKS} chunks");
        ensure!(present == 0 || header.ticks_per_second != 0, "its clock has no rate");
        let start = record + header.chunks_offset.min(length);
        // A program that failed to grow the file has asked for chunks that it never got.
        let cut_short = present < wanted && header.events_dropped <= Dropped::Unspecified as u64;
        Ok(Self { start, end: start + present, size, cut_short })
    }

    /// The file offset of each.
    pub fn offsets(self) -> impl Iterator<Item = u64> {
        (self.start..self.end).step_by(self.size as usize)
    }

    /// Reads up to `length` bytes at an offset among the chunks.
    pub fn read(self, file: &mut (impl Read + Seek), offset: u64, length: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(length.min(self.end.saturating_sub(offset)) as usize, 0);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(bytes)
    }
}
