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

/// Brotli's best level is what a build step would use, but takes about two seconds for each megabyte. For a larger
/// module, the level is one that servers use as they send.
fn brotli_level(module_size: usize) -> u32 {
    if module_size <= 1 << 20 { 11 } else { 5 }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sizes {
    pub raw: u64,
    pub gzip: u64,
    pub brotli: u64,
}

impl std::iter::Sum for Sizes {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |a: Self, b: Self| Self { raw: a.raw + b.raw, gzip: a.gzip + b.gzip, brotli: a.brotli + b.brotli };
        all.fold(Self::default(), add)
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
        let labels = self.by_label();
        let mut all = vec![vec![self.input], Vec::from_iter(self.loader)];
        all.extend(self.files.iter().map(|file| vec![&file[..]]));
        all.extend(labels.values().flatten().cloned());
        let measure = |pieces: &Pieces| {
            let raw = length(pieces);
            if raw == 0 {
                return Sizes::default();
            }
            let size = |packing: Packing, level| packing.size(pieces, level);
            let (gzip, brotli) =
                rayon::join(|| size(Packing::Gzip, GZIP_LEVEL), || size(Packing::Brotli, brotli_level));
            Sizes { raw, gzip, brotli }
        };
        let sizes: Vec<_> = all.par_iter().with_max_len(1).map(measure).collect();
        let (files, of_labels) = sizes[2..].split_at(self.files.len());
        let labels = labels.keys().zip(of_labels.as_chunks().0);
        let labels =
            labels.map(|(label, &[before, after])| LabelSavings { label: label.map(str::to_owned), before, after });
        Savings {
            brotli_level,
            before: sizes[0],
            after: files[0],
            loader: self.loader.map(|_| sizes[1]),
            rest: (files.len() > 1).then(|| files[1..].iter().copied().sum()),
            labels: labels.collect(),
        }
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
