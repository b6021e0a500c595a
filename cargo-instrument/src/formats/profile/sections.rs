//! The bytes of a catalog. In version 1 they are gzipped JSON. In version 2 they are tagged sections, each gzipped, of
//! which the first holds that same JSON. The runtime and the loader copy them without looking inside.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::catalog::{Catalog, Coverage};
use super::layout::VERSION;
use super::recorder::Recorder;
use super::withheld::Stub;
use super::{blocks, flow, source};
use crate::io::gzip;
use crate::io::threads::beside;
use crate::model::blocks::Blocks;
use crate::model::source::Source;

/// The version of a record whose catalog has sections. It is the newest.
pub const SECTIONED_VERSION: u64 = 2;

type Tag = [u8; 8];

const FUNCTIONS: Tag = *b"function";
const BLOCKS: Tag = *b"blocks\0\0";
const FLOW: Tag = *b"flow\0\0\0\0";
const RECORDER: Tag = *b"recorder";
const SOURCE: Tag = *b"source\0\0";
const WITHHELD: Tag = *b"withheld";

/// The version for the header of a record with this catalog.
pub fn version_of(catalog: &[u8]) -> u64 {
    if catalog.starts_with(&FUNCTIONS) || catalog.starts_with(&WITHHELD) { SECTIONED_VERSION } else { VERSION }
}

/// The largest section, which is known before the rewriter starts.
pub struct PackedSource(Vec<u8>);

impl PackedSource {
    pub fn of(source: &Source) -> Self {
        Self(compress(|out| source::encode(source, out)))
    }
}

impl Catalog {
    /// The form that a profile stores. It is of version 1 wherever that can hold the catalog.
    pub fn compress(&self, recorder: Recorder) -> Vec<u8> {
        let coverage = self.coverage.as_ref().map(|coverage| (&coverage.blocks, PackedSource::of(&coverage.source)));
        self.compress_with(coverage.as_ref().map(|(blocks, source)| (*blocks, source)), recorder)
    }

    /// Takes the parts of a [`Coverage`] from elsewhere, as they are too large to copy.
    pub fn compress_with(&self, coverage: Option<(&Blocks, &PackedSource)>, recorder: Recorder) -> Vec<u8> {
        let functions = || compress(|out| Ok(serde_json::to_writer(out, self)?));
        let Some((blocks, source)) = coverage else {
            if recorder == Recorder::default() {
                return functions();
            }
            return join([
                (FUNCTIONS, functions()),
                (RECORDER, compress(|out| Ok(serde_json::to_writer(out, &recorder)?))),
            ]);
        };
        let (blocks, (functions, flow)) =
            beside(|| pack(&blocks::encode(blocks)), || (functions(), pack(&flow::encode(&blocks.flows))));
        join([(FUNCTIONS, functions), (BLOCKS, blocks), (SOURCE, source.0.clone()), (FLOW, flow)])
    }

    /// Reads the stored form. `expand` undoes gzip, within the reader's limits.
    pub(super) fn parse(
        bytes: &[u8],
        version: u64,
        mut expand: impl FnMut(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<(Self, Recorder)> {
        let is_plain = version < SECTIONED_VERSION || bytes.starts_with(&gzip::MAGIC);
        let sections = if is_plain { vec![(FUNCTIONS, bytes)] } else { split(bytes)? };
        let mut content = |wanted: Tag| {
            let found = sections.iter().find(|(tag, _)| *tag == wanted);
            found.map(|(_, packed)| expand(packed).context("its catalog cannot be read")).transpose()
        };
        let json = content(FUNCTIONS)?.context("its catalog has no section of functions")?;
        let mut catalog: Self = serde_json::from_slice(&json).context("its catalog is not valid")?;
        if let Some(blocks) = content(BLOCKS)? {
            let mut blocks = blocks::decode(&blocks).context("its section of blocks is not valid")?;
            if let Some(flows) = content(FLOW)? {
                blocks.flows = flow::decode(&flows).context("its section of control flow is not valid")?;
            }
            let source = content(SOURCE)?.context("its catalog has blocks and no section of source")?;
            let source = source::decode(&source).context("its section of source is not valid")?;
            ensure!(blocks.counters as usize >= catalog.functions.len(), "it has fewer counters than functions");
            let ids: foldhash::HashSet<_> = catalog.functions.iter().map(|function| function.id).collect();
            for host in blocks.list.chunk_by(|one, next| one.function == next.function).map(|run| run[0].function) {
                let is_known = ids.contains(&host) && source.own_copy(host).is_some();
                ensure!(is_known, "it has blocks of function {}, which it does not describe", host.0);
            }
            catalog.coverage = Some(Coverage { blocks, source });
        }
        let recorder = content(RECORDER)?.map(|json| serde_json::from_slice(&json)).transpose();
        Ok((catalog, recorder.context("its section about the recorder is not valid")?.unwrap_or_default()))
    }
}

impl Stub {
    /// What a profile stores in place of the catalog.
    pub fn compress(&self) -> Vec<u8> {
        join([(WITHHELD, compress(|out| Ok(serde_json::to_writer(out, self)?)))])
    }

    /// `None` if these are the bytes of a catalog.
    pub(super) fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        const MOST_BYTES: u64 = 1 << 16;
        const MOST_COUNTERS: u32 = 1 << 26;
        if !bytes.starts_with(&WITHHELD) {
            return Ok(None);
        }
        let check = |_, size| {
            ensure!(size <= MOST_BYTES, "its stub expands past the limit of {MOST_BYTES} bytes");
            Ok(())
        };
        let json = gzip::expand(split(bytes)?[0].1, check)?;
        let stub: Self = serde_json::from_slice(&json).context("the stub of its catalog is not valid")?;
        ensure!(stub.counters <= MOST_COUNTERS, "it has more than {MOST_COUNTERS} counters");
        ensure!(stub.functions <= stub.counters, "it has fewer counters than functions");
        Ok(Some(stub))
    }
}

fn join(sections: impl IntoIterator<Item = (Tag, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (tag, content) in sections {
        bytes.extend(tag.into_iter().chain((content.len() as u64).to_le_bytes()));
        bytes.extend(content);
    }
    bytes
}

fn split(mut bytes: &[u8]) -> Result<Vec<(Tag, &[u8])>> {
    const MOST_SECTIONS: usize = 256;
    let mut sections = Vec::new();
    while !bytes.is_empty() {
        ensure!(sections.len() < MOST_SECTIONS, "its catalog has more than {MOST_SECTIONS} sections");
        let mut next = || {
            let (&tag, rest) = bytes.split_first_chunk()?;
            let (&length, rest) = rest.split_first_chunk()?;
            let content;
            (content, bytes) = rest.split_at_checked(u64::from_le_bytes(length).try_into().ok()?)?;
            Some((tag, content))
        };
        sections.push(next().context("a section reaches past the end of its catalog")?);
    }
    Ok(sections)
}

fn pack(bytes: &[u8]) -> Vec<u8> {
    compress(|out| out.write_all(bytes))
}

fn compress(fill: impl FnOnce(&mut BufWriter<GzEncoder<Vec<u8>>>) -> std::io::Result<()>) -> Vec<u8> {
    let mut out = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::fast()));
    let packed = fill(&mut out).ok().and_then(|()| out.into_inner().ok()?.finish().ok());
    packed.expect("a catalog is plain data, and memory takes any write")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stored() -> &'static [u8] {
        let profile = include_bytes!("../../../../tests/report/fixtures/lines.v2.iprof");
        let [offset, length] = [24, 32].map(|at| u64::from_le_bytes(*profile[at..].first_chunk().unwrap()) as usize);
        &profile[offset..offset + length]
    }

    fn parse(bytes: &[u8]) -> Result<Catalog> {
        Ok(Catalog::parse(bytes, SECTIONED_VERSION, |packed| gzip::expand(packed, |_, _| Ok(())))?.0)
    }

    #[test]
    fn a_catalog_is_read_as_it_was_written_and_unknown_sections_are_skipped() {
        let catalog = parse(stored()).unwrap();
        assert!(catalog.coverage.as_ref().unwrap().source.copies.iter().any(|copy| copy.call.is_some()));
        let later = [&catalog.compress(Recorder::default())[..], b"later\0\0\0", &3_u64.to_le_bytes(), b"any"].concat();
        assert_eq!(parse(&later).unwrap(), catalog);
        assert!(parse(&later[..later.len() - 1]).unwrap_err().to_string().contains("past the end"));
        assert_eq!(version_of(&Catalog { coverage: None, ..catalog }.compress(Recorder::default())), VERSION);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 1000, ..Default::default()
        })]
        #[test]
        fn a_damaged_source_is_refused_or_still_covers_every_block(at: prop::sample::Index, byte: u8) {
            let Coverage { blocks, source } = parse(stored()).unwrap().coverage.unwrap();
            let mut bytes = Vec::new();
            source::encode(&source, &mut bytes).unwrap();
            *at.get_mut(&mut bytes) = byte;
            let Ok(source) = source::decode(&bytes) else { return Ok(()) };
            prop_assert_eq!(source.owners().len(), source.copies.len());
            for block in blocks.list.iter().filter(|block| source.own_copy(block.function).is_some()) {
                prop_assert_eq!(source.spans_in(block).map(|span| span.size).sum::<u32>(), block.size);
            }
        }
    }
}
