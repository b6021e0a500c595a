//! Reads `.iprof` files. A program may still be writing one, or have been killed while it did, so files are read
//! rather than mapped, and every length is checked against the bytes that are there.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::catalog::Catalog;
use super::chunks::Chunks;
use super::find::Found;
use super::layout::{FUNCTION_BITS, Header, MAGIC};
use super::recorder::Recorder;
use super::sections::SECTIONED_VERSION;
use super::trace::Trace;
use super::{Profile, Record, first_words, timings, words};
use crate::formats::kind::Format;
use crate::io::gzip;
use crate::model::timings::Timings;

const MAX_CATALOG_BYTES: u64 = 512 << 20;
/// Real catalogs shrink far less; only a crafted one comes near gzip's bound of 1,032.
const MAX_CATALOG_RATIO: u64 = 200;
/// What all the catalogs of a file may take beyond that ratio.
const SPARE_CATALOG_BYTES: u64 = 16 << 20;
const MAX_SHARDS: u64 = 1 << 16;
const MAX_RECORDS: usize = 1 << 16;
const REMEMBERED_CATALOGS: usize = 4;

/// Reads one profile after another, and parses a catalog that they share only once.
#[derive(Default)]
pub struct Reader {
    recent: VecDeque<(Vec<u8>, Arc<Catalog>, Recorder)>,
    /// What the current file has left of [`SPARE_CATALOG_BYTES`].
    spare: u64,
}

impl Reader {
    /// Reads the catalogs, counts and timings, and leaves trace events on disk. A file that is cut short gives what it holds,
    /// which may be no record at all, with a warning.
    pub fn read(&mut self, path: &Path) -> Result<Profile> {
        let mut read = || {
            // Opening a pipe would wait for its writer.
            ensure!(path.metadata()?.is_file(), "it is not a regular file; save its content to one first");
            self.parse(&mut File::open(path)?, path)
        };
        let (mut profile, loss) = read().with_context(|| format!("cannot read the profile `{}`", path.display()))?;
        profile.warnings.extend(loss.map(|loss| format!("the profile `{}` is cut short: {loss}", path.display())));
        Ok(profile)
    }

    /// The records of a file, or `None` if it is in a folder and cannot be read.
    pub fn read_found(&mut self, file: &Found, warnings: &mut Vec<String>) -> Result<Option<Vec<Record>>> {
        let Some(profile) = file.tolerating(self.read(&file.path), warnings)? else { return Ok(None) };
        warnings.extend(profile.warnings);
        Ok(Some(profile.records))
    }

    /// Returns the records, and what is lost if the input ends early.
    fn parse(&mut self, input: &mut (impl Read + Seek), path: &Path) -> Result<(Profile, Option<&'static str>)> {
        let size = input.seek(SeekFrom::End(0))?;
        let mut profile = Profile::default();
        let mut start = 0;
        self.spare = SPARE_CATALOG_BYTES;
        loop {
            let mut source = Source { input, start, size: size.saturating_sub(start) };
            let Some(header) = source.header()? else {
                return Ok((profile, Some("it ends before a record's counts")));
            };
            if header.shard_count == 0 {
                profile.warnings.push(format!(
                    "the profile `{}` holds no counts: the loader that wrote it never saw its module, \
                     and may be that of another build",
                    path.display()
                ));
                return Ok((profile, None));
            }
            let (record, loss) = self
                .record(&mut source, &header, path)
                .with_context(|| format!("the record at byte {start} is damaged"))?;
            profile.records.extend(record);
            if loss.is_some() || header.length == 0 {
                return Ok((profile, loss));
            }
            ensure!(profile.records.len() < MAX_RECORDS, "it has more than {MAX_RECORDS} records");
            start = start.saturating_add(header.length);
        }
    }

    fn record(
        &mut self,
        source: &mut Source<impl Read + Seek>,
        header: &Header,
        path: &Path,
    ) -> Result<(Option<Record>, Option<&'static str>)> {
        ensure!(header.catalog_length <= MAX_CATALOG_BYTES, "its catalog is over the limit of 512 MiB");
        let catalog_end = header.catalog_offset.saturating_add(header.catalog_length);
        ensure!(header.length == 0 || header.length >= catalog_end, "its catalog lies past its end");
        let compressed = source.bytes(header.catalog_offset, header.catalog_length)?;
        if (compressed.len() as u64) < header.catalog_length {
            return Ok((None, Some("it ends before a record's counts")));
        }
        let (mut catalog, recorder) = self.catalog(compressed, header.version)?;
        let (mut calls, whole) = source.counters(header, catalog.counter_count())?;
        let is_cut_short = whole < calls.len();
        let block_counts = calls.split_off(catalog.functions.len());
        // Without a trace, this field tells of threads that got no counters.
        let mut lacks_counts = catalog.coverage.is_some() && (is_cut_short || header.events_dropped != 0);
        let mut loss = None;
        if is_cut_short {
            loss = Some("counts may be too low, and functions with none left are not reported as unused");
            let functions = Arc::make_mut(&mut catalog).functions.iter_mut().zip(&calls);
            for (function, _) in functions.skip(whole).filter(|(_, calls)| **calls == 0) {
                function.skipped.get_or_insert_with(|| "the profile is cut short before its count".to_owned());
            }
        }
        let (mut trace, mut timings) = (None, (recorder == Recorder::Timings).then(Timings::default));
        if header.chunks_offset != 0 {
            let size = if header.length == 0 { source.size } else { source.size.min(header.length) };
            let chunks = Chunks::new(source.start, size, header)?;
            let missing = match recorder {
                Recorder::Events { keep, min_ns } => {
                    trace = Some(Trace::new(path, header, chunks, keep, min_ns));
                    "its call counts are whole, but its last events are missing"
                }
                Recorder::Timings => {
                    timings = Some(timings::read(source.input, header, chunks, &mut calls)?);
                    lacks_counts |= chunks.cut_short;
                    "some of its times are missing, and its counts may be too low"
                }
            };
            loss = loss.or(chunks.cut_short.then_some(missing));
        }
        let probe_cost_ps = header.probe_cost_ps;
        Ok((Some(Record { catalog, calls, block_counts, lacks_counts, trace, timings, probe_cost_ps }), loss))
    }

    fn catalog(&mut self, compressed: Vec<u8>, version: u64) -> Result<(Arc<Catalog>, Recorder)> {
        if let Some((_, catalog, recorder)) = self.recent.iter().find(|(bytes, ..)| *bytes == compressed) {
            return Ok((Arc::clone(catalog), *recorder));
        }
        let expand = |packed: &[u8]| {
            let limit = |used: u64| (used * MAX_CATALOG_RATIO + self.spare).min(MAX_CATALOG_BYTES);
            let check = |used, size| {
                ensure!(size <= limit(used), "it expands past the limit of {} bytes", limit(used));
                Ok(())
            };
            let content = gzip::expand(packed, check)?;
            self.spare = self.spare.min(limit(packed.len() as u64) - content.len() as u64);
            Ok(content)
        };
        let (catalog, recorder) = Catalog::parse(&compressed, version, expand)?;
        let catalog = Arc::new(catalog);
        ensure!(catalog.functions.len() <= 1 << FUNCTION_BITS, "it has more than {} functions", 1 << FUNCTION_BITS);
        self.recent.truncate(REMEMBERED_CATALOGS - 1);
        self.recent.push_front((compressed, Arc::clone(&catalog), recorder));
        Ok((catalog, recorder))
    }
}

/// The bytes from a record's start to the end of the file.
struct Source<'a, R> {
    input: &'a mut R,
    start: u64,
    size: u64,
}

impl<R: Read + Seek> Source<'_, R> {
    /// As many of these bytes as there are.
    fn bytes(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let length = length.min(self.size.saturating_sub(offset));
        let mut bytes = Vec::with_capacity(usize::try_from(length)?);
        if length > 0 {
            self.input.seek(SeekFrom::Start(self.start + offset))?;
            self.input.take(length).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// `None` if the header is not all there.
    fn header(&mut self) -> Result<Option<Header>> {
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
    fn counters(&mut self, header: &Header, counters: usize) -> Result<(Vec<u64>, usize)> {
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
