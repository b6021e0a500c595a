//! Measures the files and each label's code, before and after: as they are, and compressed.

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::io::packed::Packing;
use crate::model::shrink::Body;

/// How many labels get a row of their own.
const LABELS_SHOWN: usize = 10;
/// The default of gzip and of most servers.
pub const GZIP_LEVEL: u32 = 6;

/// Compressing all of a larger module's parts would take several times as long as shrinking it.
const LARGE_MODULE: usize = 4 << 20;
/// How much of such a part is compressed, and in how many slices.
const SAMPLE_SIZE: usize = 1 << 20;
const SLICES: usize = 16;

/// Brotli's best level is what a build step would use, but takes two seconds for each megabyte. For a large module the
/// level is one that servers use as they send.
fn brotli_level(module_size: usize) -> u32 {
    match module_size {
        size if size > LARGE_MODULE => 4,
        size if size > 1 << 20 => 9,
        _ => 11,
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sizes {
    pub raw: u64,
    pub gzip: u64,
    pub brotli: u64,
    /// Whether the compressed sizes are scaled up from a sample.
    pub estimated: bool,
}

impl Sizes {
    fn of(bytes: &[u8], brotli_level: u32) -> Self {
        if bytes.is_empty() {
            return Self::default();
        }
        let (gzip, brotli) =
            rayon::join(|| Packing::Gzip.size(bytes, GZIP_LEVEL), || Packing::Brotli.size(bytes, brotli_level));
        Self { raw: bytes.len() as u64, gzip, brotli, estimated: false }
    }

    /// gzip looks back only 32 KiB, so a sample serves for it. Brotli is taken to gain on it as in the `whole` module.
    fn estimate(bytes: &[u8], whole: Self) -> Self {
        let slices = bytes.chunks(bytes.len().div_ceil(SLICES));
        let sample = Vec::from_iter(slices.map(|slice| &slice[..slice.len().min(SAMPLE_SIZE / SLICES)])).concat();
        let raw = bytes.len() as u64;
        let gzip = Packing::Gzip.size(&sample, GZIP_LEVEL) * raw / sample.len() as u64;
        Self { raw, gzip, brotli: gzip * whole.brotli / whole.gzip, estimated: true }
    }
}

#[derive(Serialize)]
pub struct LabelSavings {
    /// `None` stands for all the labels that have no row.
    pub label: Option<String>,
    pub before: Sizes,
    /// Of its code in the first download, stubs included.
    pub after: Sizes,
}

#[derive(Serialize)]
pub struct Savings {
    pub brotli_level: u32,
    pub before: Sizes,
    pub after: Sizes,
    pub loader: Option<Sizes>,
    /// Of all the rest files.
    pub rest: Option<Sizes>,
    /// The largest savings come first. Each label's code is compressed on its own.
    pub labels: Vec<LabelSavings>,
}

/// The bytes that are measured.
pub struct Material<'a> {
    pub input: &'a [u8],
    /// The first download, and then the rest files.
    pub files: &'a [Vec<u8>],
    pub loader: Option<&'a [u8]>,
    /// Each function's label, its code in the input, and what the first download has of it.
    pub functions: Vec<(&'a str, &'a [u8], Option<Body>)>,
}

type Pieces<'a> = Vec<&'a [u8]>;

impl<'a> Material<'a> {
    pub fn measure(&self) -> Savings {
        let brotli_level = brotli_level(self.input.len());
        let exact = |bytes: &[u8]| Sizes::of(bytes, brotli_level);
        let (before, after) = rayon::join(|| exact(self.input), || exact(&self.files[0]));
        let part = |pieces: &Pieces| {
            let bytes = pieces.concat();
            let is_sampled = self.input.len() > LARGE_MODULE && bytes.len() > SAMPLE_SIZE;
            if is_sampled { Sizes::estimate(&bytes, before) } else { exact(&bytes) }
        };
        let of_label = |(label, [old, new]): (Option<&str>, [Pieces; 2])| {
            let (before, after) = rayon::join(|| part(&old), || part(&new));
            LabelSavings { label: label.map(str::to_owned), before, after }
        };
        let rest = Vec::from_iter(self.files[1..].iter().map(Vec::as_slice));
        let (labels, rest) = rayon::join(
            || Vec::from_iter(self.by_label()).into_par_iter().map(of_label).collect(),
            || (!rest.is_empty()).then(|| part(&rest)),
        );
        Savings { brotli_level, before, after, loader: self.loader.map(exact), rest, labels }
    }

    /// The code of each label, before and after.
    fn by_label(&self) -> IndexMap<Option<&'a str>, [Pieces<'a>; 2]> {
        let mut labels = IndexMap::<_, [Pieces; 2]>::new();
        for &(label, before, after) in &self.functions {
            let [old, new] = labels.entry(Some(label)).or_default();
            old.push(before);
            new.extend(after.map(|body| &self.files[0][body.offset as usize..][..body.size as usize]));
        }
        labels.sort_by_cached_key(|_, [old, new]| length(new).cast_signed() - length(old).cast_signed());
        if labels.len() > LABELS_SHOWN + 1 {
            for (_, [old, new]) in labels.split_off(LABELS_SHOWN) {
                let [all_old, all_new] = labels.entry(None).or_default();
                all_old.extend(old);
                all_new.extend(new);
            }
        }
        labels
    }
}

fn length(pieces: &Pieces) -> u64 {
    pieces.iter().map(|piece| piece.len() as u64).sum()
}
