//! The profiles that pages post. Each has a note after its header that names its visit, and its numbers are packed,
//! since a page that is closing can send only 64 KiB. A merged profile has a note that lists the visits in it.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::first_words;
use super::layout::{Header, MAGIC};
use super::numbers::Decoder;
use super::sections::SECTIONED_VERSION;

const HEADER: usize = size_of::<Header>();
const POST: u64 = u64::from_le_bytes(*b"post\0\0\0\0");
const VISITS: u64 = u64::from_le_bytes(*b"visits\0\0");
const NOTE_WORDS: usize = 6;
const MAX_UNPACKED_BYTES: u64 = 512 << 20;

/// One thread's use of a module in one page, up to its post of this number.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub id: u64,
    pub sequence: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Post {
    pub visit: Visit,
    /// The key of its catalog, or 0 if it has only a stub.
    pub key: u64,
    pub length: u64,
    unpacked_length: u64,
}

pub(super) enum Note {
    Post(Post),
    /// The number of visits that a merged profile lists.
    Visits(u64),
}

/// A profile whose start has been read.
pub(super) struct Opened {
    file: File,
    pub size: u64,
    header: Header,
    pub note: Option<Note>,
}

pub(super) trait Bytes: Read + Seek {}
impl<T: Read + Seek> Bytes for T {}

impl Opened {
    pub fn new(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        // Opening a pipe would wait for its writer.
        ensure!(metadata.is_file(), "it is not a regular file; save its content to one first");
        let (mut file, size) = (File::open(path)?, metadata.len());
        let mut start = [0; HEADER + 8 * NOTE_WORDS];
        let length = start.len().min(usize::try_from(size).unwrap_or(usize::MAX));
        file.read_exact(&mut start[..length])?;
        let header: Header = zerocopy::transmute!(first_words::<{ HEADER / 8 }>(&start));
        let has_note =
            (header.magic, header.version) == (MAGIC, SECTIONED_VERSION) && header.catalog_offset > HEADER as u64;
        let note = match first_words::<NOTE_WORDS>(&start[HEADER..]) {
            [POST, id, sequence, key, length, unpacked_length] if has_note => {
                let visit = Visit { id, sequence: sequence as u32 };
                Some(Note::Post(Post { visit, key, length: length.max(start.len() as u64), unpacked_length }))
            }
            [VISITS, count, ..] if has_note => Some(Note::Visits(count)),
            _ => None,
        };
        Ok(Self { file, size, header, note })
    }

    fn part(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(usize::try_from(length.min(self.size))?);
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.by_ref().take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn catalog(&mut self) -> Result<Vec<u8>> {
        self.part(self.header.catalog_offset, self.header.catalog_length)
    }

    /// The first `count` visits of a merged profile.
    pub fn visits(&mut self, count: u64) -> Result<Vec<Visit>> {
        let room = self.header.catalog_offset.saturating_sub(HEADER as u64 + 16);
        let bytes = self.part(HEADER as u64 + 16, count.saturating_mul(16).min(room))?;
        let pairs = bytes.as_chunks::<16>().0.iter().map(|pair| first_words(pair));
        Ok(pairs.map(|[id, sequence]| Visit { id, sequence: sequence as u32 }).collect())
    }

    /// The file as it would be if nothing were packed.
    pub fn unpacked(mut self) -> Result<Box<dyn Bytes>> {
        let Some(Note::Post(post)) = self.note else { return Ok(Box::new(self.file)) };
        ensure!(self.size >= post.length, "it is a post that is cut short");
        ensure!(post.unpacked_length <= MAX_UNPACKED_BYTES, "it unpacks to more than 512 MiB, the limit");
        let bytes = self.part(0, post.length)?;
        let (head, packed) = (bytes.split_at_checked(usize::try_from(self.header.counters_offset)?))
            .filter(|(head, _)| head.len() as u64 <= post.unpacked_length)
            .context("its counters lie past its end")?;
        let mut plain = vec![0; post.unpacked_length as usize];
        plain[..head.len()].copy_from_slice(head);
        Decoder::run(packed, |decoder| unpack(decoder, plain[head.len()..].as_chunks_mut().0))
            .context("its packed numbers are damaged")?;
        Ok(Box::new(Cursor::new(plain)))
    }
}

/// Each number is LEB128, and a 0 is followed by how many zeros it stands for.
fn unpack(decoder: &mut Decoder, words: &mut [[u8; 8]]) -> Result<()> {
    let mut next = 0;
    while next < words.len() {
        let word: u64 = decoder.number()?;
        words[next] = word.to_le_bytes();
        next = next.saturating_add(if word == 0 { decoder.number()? } else { 1 });
    }
    Ok(())
}

/// Adds the note that lists `visits` to the first record of a profile.
pub(super) fn list_visits(record: &mut Vec<u8>, visits: &[Visit]) {
    let pairs = visits.iter().flat_map(|visit| [visit.id, visit.sequence.into()]);
    let note = [VISITS, visits.len() as u64].into_iter().chain(pairs);
    let mut header: Header = zerocopy::transmute!(first_words::<{ HEADER / 8 }>(record));
    header.version = SECTIONED_VERSION;
    for offset in
        [&mut header.length, &mut header.catalog_offset, &mut header.counters_offset, &mut header.chunks_offset]
    {
        if *offset != 0 {
            *offset += 16 * (visits.len() as u64 + 1);
        }
    }
    record.splice(..HEADER, header.words().into_iter().chain(note).flat_map(u64::to_le_bytes));
}
