//! Reads `.iprof` files. A program may still be writing one, or have been killed while it did, so files are read
//! rather than mapped, and every length is checked against the bytes that are there.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use walkdir::WalkDir;

use super::catalog::Catalog;
use super::chunks::Chunks;
use super::find::{Found, has_extension};
use super::layout::{FUNCTION_BITS, Header};
use super::post::{Note, Opened, Visit};
use super::record_bytes::RecordBytes;
use super::recorder::Recorder;
use super::trace::Trace;
use super::visits::Visits;
use super::withheld::{self, Library, MapCatalogs, Stub};
use super::{Profile, Record, timings};
use crate::io::gzip;
use crate::model::timings::Timings;

const MAX_CATALOG_BYTES: u64 = 512 << 20;
/// Real catalogs shrink far less; only a crafted one comes near gzip's bound of 1,032.
const MAX_CATALOG_RATIO: u64 = 200;
/// What all the catalogs of a file may take beyond that ratio.
const SPARE_CATALOG_BYTES: u64 = 16 << 20;
const MAX_RECORDS: usize = 1 << 16;
/// Posts are named at random, so those of a site's builds come in any order. More are remembered while they are small.
const REMEMBERED_CATALOGS: RangeInclusive<usize> = 4..=64;
const REMEMBERED_BYTES: usize = 4 << 20;

/// Reads one profile after another, and parses a catalog that they share only once.
#[derive(Default)]
pub struct Reader {
    recent: VecDeque<(Vec<u8>, Described)>,
    visits: Visits,
    library: Library,
    /// By the key of each catalog that was not found, what to tell the user.
    unnamed: BTreeMap<String, Error>,
    /// What the current file has left of [`SPARE_CATALOG_BYTES`].
    spare: u64,
}

/// What a record's stored catalog comes to.
#[derive(Clone)]
struct Described {
    catalog: Arc<Catalog>,
    recorder: Recorder,
    /// If that is all that there is. The catalog is then empty.
    stub: Option<Stub>,
    stored_size: usize,
}

impl Reader {
    /// A reader for these profiles and folders of them, which counts each visit once, and takes catalogs from `maps`.
    pub fn new(paths: &[impl AsRef<Path>], maps: &[Arc<MapCatalogs>], warnings: &mut Vec<String>) -> Self {
        Self::of_wanted(paths, &|file| has_extension(file, &["iprof"]), maps, warnings)
    }

    /// The same for a choice among the folders' files. What is wrong with a file is left for when it is read.
    pub fn of_wanted(
        paths: &[impl AsRef<Path>],
        is_wanted: &dyn Fn(&Path) -> bool,
        maps: &[Arc<MapCatalogs>],
        warnings: &mut Vec<String>,
    ) -> Self {
        let mut reader = Self::default();
        reader.library.given = maps.to_vec();
        for entry in paths.iter().flat_map(WalkDir::new).flatten() {
            if entry.depth() == 0 || is_wanted(entry.path()) {
                _ = reader.survey(entry.path());
            }
        }
        reader.visits.settle(warnings);
        reader
    }

    fn survey(&mut self, path: &Path) -> Result<()> {
        let mut file = Opened::new(path)?;
        match file.note {
            Some(Note::Post(post)) if file.size >= post.length => {
                self.visits.add(post.visit, false);
                // A page that closes may have no room for names, and then relies on its earlier posts.
                if post.key != 0 && !self.library.found.contains_key(&post.key) {
                    let catalog = Some(file.catalog()?).filter(|catalog| withheld::key(catalog) == post.key);
                    self.library.found.extend(catalog.map(|catalog| (post.key, catalog.into())));
                }
            }
            Some(Note::Visits(count)) => file.visits(count)?.into_iter().for_each(|visit| self.visits.add(visit, true)),
            _ => {}
        }
        Ok(())
    }

    /// Reads the catalogs, counts and timings, and leaves trace events on disk. A file that is cut short gives what it holds,
    /// which may be no record at all, with a warning. A post that another one replaces gives no record.
    pub fn read(&mut self, path: &Path) -> Result<Profile> {
        let mut read = || {
            let file = Opened::new(path)?;
            match file.note {
                Some(Note::Post(post)) if file.size >= post.length && !self.visits.admit(post.visit) => {
                    Ok(Default::default())
                }
                _ => self.parse(&mut file.unpacked()?, path),
            }
        };
        let (mut profile, loss) = read().with_context(|| format!("cannot read the profile `{}`", path.display()))?;
        profile.warnings.extend(loss.map(|loss| format!("the profile `{}` is cut short: {loss}", path.display())));
        Ok(profile)
    }

    /// The records of a file, or `None` if it is in a folder and cannot be read, or holds no names.
    pub fn read_found(&mut self, file: &Found, warnings: &mut Vec<String>) -> Result<Option<Vec<Record>>> {
        let Some(profile) = file.tolerating(self.read(&file.path), warnings)? else { return Ok(None) };
        warnings.extend(profile.warnings);
        for (stub, _) in &profile.nameless {
            let lack = || self.library.lack(stub, &file.path);
            ensure!(file.in_folder, lack());
            if !self.unnamed.contains_key(&stub.catalog) {
                self.unnamed.insert(stub.catalog.clone(), lack());
            }
        }
        Ok((profile.nameless.is_empty() || !profile.records.is_empty()).then_some(profile.records))
    }

    /// Tells of each build whose profiles were left out for want of names. If no others were read, that is an error.
    pub fn finish(self, has_records: bool, warnings: &mut Vec<String>) -> Result<()> {
        for lack in self.unnamed.into_values() {
            ensure!(has_records, lack);
            warnings.push(format!("the profiles of one build are left out: {lack}"));
        }
        Ok(())
    }

    /// The visits whose counts have been read.
    pub fn into_visits(self) -> Vec<Visit> {
        self.visits.into_counted()
    }

    /// Returns the records, and what is lost if the input ends early.
    fn parse(&mut self, input: &mut (impl Read + Seek), path: &Path) -> Result<(Profile, Option<&'static str>)> {
        let size = input.seek(SeekFrom::End(0))?;
        let mut profile = Profile::default();
        let mut start = 0;
        self.spare = SPARE_CATALOG_BYTES;
        loop {
            let mut source = RecordBytes { input, start, size: size.saturating_sub(start) };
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
            let loss = self
                .record(&mut source, &header, path, &mut profile)
                .with_context(|| format!("the record at byte {start} is damaged"))?;
            if loss.is_some() || header.length == 0 {
                return Ok((profile, loss));
            }
            ensure!(
                profile.records.len() + profile.nameless.len() < MAX_RECORDS,
                "it has more than {MAX_RECORDS} records"
            );
            start = start.saturating_add(header.length);
        }
    }

    /// Adds a record to `profile`, and returns what is lost if it ends early.
    fn record(
        &mut self,
        source: &mut RecordBytes<impl Read + Seek>,
        header: &Header,
        path: &Path,
        profile: &mut Profile,
    ) -> Result<Option<&'static str>> {
        ensure!(header.catalog_length <= MAX_CATALOG_BYTES, "its catalog is over the limit of 512 MiB");
        let catalog_end = header.catalog_offset.saturating_add(header.catalog_length);
        ensure!(header.length == 0 || header.length >= catalog_end, "its catalog lies past its end");
        let compressed = source.bytes(header.catalog_offset, header.catalog_length)?;
        if (compressed.len() as u64) < header.catalog_length {
            return Ok(Some("it ends before a record's counts"));
        }
        let Described { mut catalog, recorder, stub, .. } = self.catalog(compressed, header.version, path)?;
        let (functions, counters) = match &stub {
            Some(stub) => (stub.functions as usize, stub.counters as usize),
            None => (catalog.functions.len(), catalog.counter_count()),
        };
        let (mut calls, whole) = source.counters(header, counters)?;
        let is_cut_short = whole < calls.len();
        if is_cut_short && stub.is_some() {
            return Ok(Some("a record without names is left out"));
        }
        let block_counts = calls.split_off(functions);
        // Without a trace, this field tells of threads that got no counters.
        let has_blocks = catalog.coverage.is_some() || counters > functions;
        let mut lacks_counts = has_blocks && (is_cut_short || header.events_dropped != 0);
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
                    timings = Some(timings::read(source.input, path, header, chunks, &mut calls)?);
                    lacks_counts |= chunks.cut_short;
                    "some of its times are missing, and its counts may be too low"
                }
            };
            loss = loss.or(chunks.cut_short.then_some(missing));
        }
        let probe_cost_ps = header.probe_cost_ps;
        let record = Record { catalog, calls, block_counts, lacks_counts, trace, timings, probe_cost_ps };
        match stub {
            Some(stub) => profile.nameless.push((stub, record)),
            None => profile.records.push(record),
        }
        Ok(loss)
    }

    fn catalog(&mut self, compressed: Vec<u8>, version: u64, path: &Path) -> Result<Described> {
        let recent = self.recent.iter().find(|(bytes, _)| *bytes == compressed).map(|(_, known)| known.clone());
        let stub = match recent {
            Some(known @ Described { stub: None, .. }) => return Ok(known),
            // This profile may have other maps beside it.
            Some(known) => known.stub,
            None => Stub::parse(&compressed)?,
        };
        let described = match stub.map(|stub| self.library.find(&stub, path).ok_or(stub)) {
            None => self.parse_catalog(&compressed, version)?,
            Some(Ok(catalog)) => self.parse_catalog(&catalog, version)?,
            Some(Err(stub)) => {
                let (module, build) = (stub.module.clone(), String::new());
                let catalog = Arc::new(Catalog { module, build, ..Catalog::default() });
                Described { catalog, recorder: stub.recorder, stub: Some(stub), stored_size: compressed.len() }
            }
        };
        self.recent.retain(|(bytes, _)| *bytes != compressed);
        self.recent.push_front((compressed, described.clone()));
        let mut total = 0;
        let small = self.recent.iter().take_while(|(_, known)| {
            total += known.stored_size;
            total <= REMEMBERED_BYTES
        });
        self.recent.truncate(small.count().clamp(*REMEMBERED_CATALOGS.start(), *REMEMBERED_CATALOGS.end()));
        Ok(described)
    }

    fn parse_catalog(&mut self, compressed: &[u8], version: u64) -> Result<Described> {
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
        let (catalog, recorder) = Catalog::parse(compressed, version, expand)?;
        let catalog = Arc::new(catalog);
        ensure!(catalog.functions.len() <= 1 << FUNCTION_BITS, "it has more than {} functions", 1 << FUNCTION_BITS);
        Ok(Described { catalog, recorder, stub: None, stored_size: compressed.len() })
    }
}
