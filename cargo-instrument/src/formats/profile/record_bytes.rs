//! Reads the header and the counters of one record, as far as the file has them.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Result, ensure};

use super::layout::{Header, MAGIC};
use super::sections::SECTIONED_VERSION;
use super::{first_words, words};
use crate::formats::kind::Format;
use crate::io::gzip;

const MAX_SHARDS: u64 = 1 << 16;

/// The bytes from a record's start to the end of the file.
pub(super) struct RecordBytes<'a, R> {
    pub input: &'a mut R,
    pub start: u64,
    pub size: u64,
}

impl<R: Read + Seek> RecordBytes<'_, R> {
    /// As many of these bytes as there are.
    pub fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let length = length.min(self.size.saturating_sub(offset));
        let mut bytes = Vec::with_capacity(usize::try_from(length)?);
        if length > 0 {
            self.input.seek(SeekFrom::Start(self.start + offset))?;
            self.input.take(length).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// `None` if the header is not all there.
    pub fn header(&mut self) -> Result<Option<Header>> {
        let bytes = self.bytes(0, size_of::<Header>() as u64)?;
        // A program that is killed as it creates its profile leaves zeros.
        if bytes.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let magic = bytes.iter().zip(MAGIC.to_le_bytes()).all(|(&found, expected)| found == expected);
        ensure!(magic || self.start == 0, "there is no record at byte {}", self.start);
        ensure!(magic, "{}", refusal(&bytes));
        let header: Header = zerocopy::transmute!(first_words::<{ size_of::<Header>() / 8 }>(&bytes));
        ensure!(
            header.version <= SECTIONED_VERSION,
            "it has format version {}, and this release reads up to version {SECTIONED_VERSION}: \
             upgrade cargo-instrument",
            header.version
        );
        // The runtime sets the number of shards last, once it has made room for them. A wasm loader with no counts to
        // give has neither shards nor an offset for them.
        let is_unfinished = header.shard_count == 0 && header.counters_offset != 0;
        Ok((bytes.len() == size_of::<Header>() && !is_unfinished).then_some(header))
    }

    /// Sums the shards. Also returns how many counters, from the first, are in the file for every shard.
    pub fn counters(&mut self, header: &Header, counters: usize) -> Result<(Vec<u64>, usize)> {
        let shard_size = counters as u64 * 8;
        ensure!(
            (1..=MAX_SHARDS).contains(&header.shard_count),
            "it has {} shards of counters, not 1 to {MAX_SHARDS}",
            header.shard_count
        );
        ensure!(header.shard_count == 1 || header.shard_stride >= shard_size, "its shards of counters overlap");
        let mut calls = vec![0u64; counters];
        let mut whole = counters;
        for shard in 0..header.shard_count {
            let offset = header.counters_offset.saturating_add(shard.saturating_mul(header.shard_stride));
            let end = offset.saturating_add(shard_size);
            ensure!(header.length == 0 || end <= header.length, "its counters lie past its end");
            let bytes = self.bytes(offset, shard_size)?;
            whole = whole.min(bytes.len() / 8);
            if bytes.is_empty() {
                break;
            }
            for (sum, count) in calls.iter_mut().zip(words(&bytes)) {
                *sum = sum.saturating_add(count);
            }
        }
        Ok((calls, whole))
    }
}

/// Says what a file that starts with these bytes is, if no profile.
fn refusal(start: &[u8]) -> &'static str {
    if super::is_converted(start) {
        "it was converted as text, by PowerShell's `>` or a change of line endings; copy the original as binary"
    } else if start.starts_with(&gzip::MAGIC) {
        "it is compressed; unpack it first"
    } else if Format::of(start).is_ok() {
        "it is a program, not a profile: run its instrumented copy, which writes `<file name>.<pid>.iprof`"
    } else {
        "it is not a profile: an instrumented program writes one as `<file name>.<pid>.iprof`"
    }
}
