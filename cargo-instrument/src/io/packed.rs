//! wasm modules as servers ship them: compressed with gzip or Brotli.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use memmap2::{Mmap, MmapMut};

use super::gzip;

pub const WASM_MAGIC: &[u8] = b"\0asm";

/// The largest module that engines load.
const MAX_SIZE: usize = 1 << 30;
/// Any file may grow to this size, since a small module can be mostly zeros.
const FREE_SIZE: usize = 64 << 20;
/// Code shrinks to about a fifth, and names and DWARF to a tenth at best.
const MAX_GROWTH: usize = 100;

/// Brotli's two highest levels gain about a tenth, and take twenty times as long.
const BROTLI_LEVEL: u32 = 9;
/// The largest window that browsers take, as a power of two.
const BROTLI_WINDOW: u32 = 24;
const BUFFER_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Brotli,
}

impl Packing {
    /// The compression that a file's name promises.
    pub fn of_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "gz" => Some(Self::Gzip),
            "br" => Some(Self::Brotli),
            _ => None,
        }
    }

    /// How the module in a file is compressed, if it holds a compressed one. Brotli has no magic number, and a name
    /// may be anything, such as Unity's `.unityweb`, so this expands the first bytes.
    pub fn of_module(file: &[u8]) -> Option<Self> {
        let packing = if file.starts_with(&gzip::MAGIC) { Self::Gzip } else { Self::Brotli };
        let mut magic = [0; WASM_MAGIC.len()];
        let is_read = !file.starts_with(WASM_MAGIC) && packing.decoder(file).read_exact(&mut magic).is_ok();
        (is_read && magic == WASM_MAGIC).then_some(packing)
    }

    fn decoder(self, packed: &[u8]) -> Box<dyn Read + '_> {
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Self::Brotli => Box::new(brotli::Decompressor::new(packed, BUFFER_SIZE)),
        }
    }

    /// The result is a mapping, like that of a plain file.
    pub fn expand(self, packed: &[u8]) -> Result<Mmap> {
        let limit = packed.len().saturating_mul(MAX_GROWTH).clamp(FREE_SIZE, MAX_SIZE);
        let mut plain = Vec::new();
        let read = self.decoder(packed).take(limit as u64 + 1).read_to_end(&mut plain);
        read.with_context(|| format!("its {self} data is truncated or damaged; build or download it again"))?;
        ensure!(
            plain.len() <= limit,
            "it expands to more than {} MiB, the limit for a compressed file of its size",
            limit >> 20
        );
        let mut mapping = MmapMut::map_anon(plain.len())?;
        mapping.copy_from_slice(&plain);
        Ok(mapping.make_read_only()?)
    }

    /// Writes the pieces to `out` as one compressed stream.
    pub fn compress(self, pieces: &[&[u8]], out: &mut dyn Write) -> io::Result<()> {
        self.compress_at(
            if self == Self::Gzip { flate2::Compression::best().level() } else { BROTLI_LEVEL },
            pieces,
            out,
        )
    }

    /// The size of that stream at another level.
    pub fn size(self, bytes: &[u8], level: u32) -> u64 {
        let mut out = Vec::new();
        self.compress_at(level, &[bytes], &mut out).expect("writing to memory does not fail");
        out.len() as u64
    }

    fn compress_at(self, level: u32, pieces: &[&[u8]], out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(out, flate2::Compression::new(level));
                pieces.iter().try_for_each(|piece| encoder.write_all(piece))?;
                encoder.finish().map(drop)
            }
            Self::Brotli => {
                // This encoder hides an error in its last write, so it writes to memory.
                let mut encoder = brotli::CompressorWriter::new(Vec::new(), BUFFER_SIZE, level, BROTLI_WINDOW);
                pieces.iter().try_for_each(|piece| encoder.write_all(piece))?;
                out.write_all(&encoder.into_inner())
            }
        }
    }
}

impl std::fmt::Display for Packing {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Gzip => "gzip",
            Self::Brotli => "Brotli",
        })
    }
}
