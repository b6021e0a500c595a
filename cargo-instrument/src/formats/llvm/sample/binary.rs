//! What a binary sample profile holds beside its samples, which a conversion to text and back would lose.
//!
//! LLVM's "extensible binary" form opens with a magic number and a version, both in ULEB128, and then a table of
//! sections: a count, and for each its type, flags, offset and size, all as 64-bit words.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gimli::{EndianSlice, LittleEndian, Reader};

use super::{HASH_PREFIX, Profile};
use crate::formats::llvm::name_hash;
use crate::formats::renames::Renames;

/// `SPROF42`, and the number of the extensible form.
const MAGIC: u64 = u64::from_be_bytes(*b"SPROF42\x04");

const SUMMARY: u64 = 1;
const NAME_TABLE: u64 = 2;
const SYMBOL_LIST: u64 = 3;

/// A flag of any section.
const COMPRESSED: u64 = 1;
/// Flags of the summary.
const PARTIAL: u64 = 1 << 32;
const FLOW_SENSITIVE: u64 = 4 << 32;
/// Flags of the name table.
const MD5: u64 = 1 << 32;
const FIXED_LENGTH: u64 = 2 << 32;
const UNIQUE_SUFFIXES: u64 = 4 << 32;

const LARGEST_SYMBOL_LIST: u64 = 1 << 30;
const DAMAGED: &str = "its table of sections is damaged";

#[derive(Default)]
pub struct Extras {
    /// Names are MD5 hashes.
    pub(super) md5: bool,
    /// The summary's flags that the samples do not imply.
    summary_flags: u64,
    /// Whether the hashed names had `.__uniq.` suffixes, which the compiler must then keep to find them.
    unique_suffixes: bool,
    /// The program's functions. The compiler takes one that is listed but has no samples to be cold.
    symbols: BTreeSet<String>,
}

struct Section {
    kind: u64,
    flags: u64,
    /// Where the flags are in the file.
    flags_offset: usize,
    content: Range<usize>,
}

impl Extras {
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut extras = Self::default();
        for Section { kind, flags, content, .. } in sections(file).ok().context(DAMAGED)? {
            match kind {
                SUMMARY => extras.summary_flags = flags & (PARTIAL | FLOW_SENSITIVE),
                NAME_TABLE => {
                    extras.md5 = flags & (MD5 | FIXED_LENGTH) != 0;
                    extras.unique_suffixes = flags & UNIQUE_SUFFIXES != 0;
                }
                SYMBOL_LIST if !content.is_empty() => {
                    let list = symbol_list(file.get(content).context(DAMAGED)?, flags & COMPRESSED != 0)?;
                    extras.symbols.extend(list.split_terminator('\0').map(str::to_owned));
                }
                _ => {}
            }
        }
        Ok(extras)
    }

    pub(super) fn add(&mut self, other: &Self, renames: &Renames) {
        self.md5 |= other.md5;
        self.summary_flags |= other.summary_flags;
        self.unique_suffixes |= other.unique_suffixes;
        self.symbols.extend(other.symbols.iter().map(|symbol| renames.apply(symbol)));
    }

    pub(super) fn lost_in_text(&self) -> Option<String> {
        let facts = [
            (self.md5, "that its names are MD5 hashes"),
            (self.summary_flags & PARTIAL != 0, "that it is partial"),
            (self.summary_flags & FLOW_SENSITIVE != 0, "that its discriminators are flow-sensitive"),
            (!self.symbols.is_empty(), "its list of symbols"),
        ];
        let lost = Vec::from_iter(facts.into_iter().filter_map(|(holds, fact)| holds.then_some(fact))).join(", or ");
        (!lost.is_empty()).then(|| format!("a text profile cannot record {lost}; `--binary` keeps that"))
    }
}

impl Profile {
    /// What llvm-profdata needs to be told to write this profile. A file that the flags name is put in `folder`.
    pub fn binary_flags(&self, folder: &Path) -> Result<Vec<OsString>> {
        let mut flags = Vec::from_iter(self.extras.md5.then(|| "--use-md5".into()));
        if self.all_samples().iter().any(|samples| !samples.vtables.is_empty()) {
            flags.push("--extbinary-write-vtable-type-prof".into());
        }
        if !self.extras.symbols.is_empty() {
            let list = folder.join("symbols.txt");
            std::fs::write(&list, String::from_iter(self.extras.symbols.iter().map(|symbol| format!("{symbol}\n"))))?;
            flags.extend(["--prof-sym-list".into(), list.into()]);
        }
        Ok(flags)
    }

    /// Mends what llvm-profdata wrote. It has no option for some flags, and has hashed names that were hashes already.
    pub fn restore_extras(&self, file: &mut [u8]) -> Result<()> {
        for section in sections(file).ok().context(DAMAGED)? {
            let flags = match section.kind {
                SUMMARY => self.extras.summary_flags,
                NAME_TABLE if self.extras.md5 => {
                    let is_plain = section.flags & (FIXED_LENGTH | COMPRESSED) == FIXED_LENGTH;
                    ensure!(is_plain, "this llvm-profdata is too old to write MD5 names; use that of LLVM 12 or later");
                    self.restore_hashes(file.get_mut(section.content).context(DAMAGED)?);
                    if self.extras.unique_suffixes { UNIQUE_SUFFIXES } else { 0 }
                }
                _ => 0,
            };
            file[section.flags_offset..][..8].copy_from_slice(&(section.flags | flags).to_le_bytes());
        }
        Ok(())
    }

    /// The table is a count in ULEB128, and then the hashes. Other sections refer to them by position.
    fn restore_hashes(&self, table: &mut [u8]) {
        let vtables =
            self.all_samples().into_iter().flat_map(|samples| samples.vtables.values().flat_map(|it| it.keys()));
        let names = self.functions().into_iter().chain(vtables.map(String::as_str));
        let meant: HashMap<u64, u64> =
            names.filter_map(|name| Some((name_hash(name), name.strip_prefix(HASH_PREFIX)?.parse().ok()?))).collect();
        for entry in table.as_rchunks_mut::<8>().1 {
            if let Some(hash) = meant.get(&u64::from_le_bytes(*entry)) {
                *entry = hash.to_le_bytes();
            }
        }
    }
}

/// The older binary forms have none.
fn sections(file: &[u8]) -> gimli::Result<Vec<Section>> {
    let mut reader = EndianSlice::new(file, LittleEndian);
    let (magic, _version) = (reader.read_uleb128()?, reader.read_uleb128()?);
    let count = if magic == MAGIC { reader.read_u64()? } else { 0 };
    let section = |_| {
        let kind = reader.read_u64()?;
        let flags_offset = file.len() - reader.len();
        let (flags, offset, size) = (reader.read_u64()?, reader.read_u64()? as usize, reader.read_u64()? as usize);
        Ok(Section { kind, flags, flags_offset, content: offset..offset.saturating_add(size) })
    };
    (0..count).map(section).collect()
}

/// A compressed section holds its two sizes in ULEB128, and then zlib data.
fn symbol_list(section: &[u8], is_compressed: bool) -> Result<String> {
    if !is_compressed {
        return Ok(String::from_utf8_lossy(section).into_owned());
    }
    let mut reader = EndianSlice::new(section, LittleEndian);
    let size = reader.read_uleb128().ok().filter(|_| reader.skip_leb128().is_ok()).context(DAMAGED)?;
    ensure!(size <= LARGEST_SYMBOL_LIST, "its list of symbols is larger than 1 GiB, the limit");
    let mut list = Vec::new();
    flate2::read::ZlibDecoder::new(reader.slice())
        .take(size)
        .read_to_end(&mut list)
        .context("its list of symbols is damaged")?;
    Ok(String::from_utf8_lossy(&list).into_owned())
}
