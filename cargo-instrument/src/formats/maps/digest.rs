//! BLAKE3 of a file, taken in blocks. An output shares most of its blocks with its input, and those are hashed once.

use std::ops::Range;

use blake3::Hasher;
use blake3::hazmat::{ChainingValue, HasherExt, Mode, left_subtree_len, merge_subtrees_non_root, merge_subtrees_root};
use rayon::prelude::*;

use super::FileIdentity;

/// A power of two, so that each block is a subtree of the hash.
const BLOCK: usize = 1 << 18;

pub struct Digest {
    pub build: FileIdentity,
    blocks: Vec<ChainingValue>,
}

impl Digest {
    pub fn of(file: String, bytes: &[u8]) -> Self {
        let blocks: Vec<_> = (0..bytes.len().div_ceil(BLOCK)).map(|block| hash_block(&[bytes], block)).collect();
        Self { build: identity(file, &[bytes], root(&[bytes], &blocks)), blocks }
    }

    /// The build that consists of `pieces`, and has this file's bytes at the offsets `unchanged`.
    pub fn of_output(&self, file: String, pieces: &[&[u8]], unchanged: Range<usize>) -> FileIdentity {
        identity(file, pieces, self.rehash(pieces, unchanged))
    }

    /// The hash of this file's `bytes` followed by `suffix`.
    pub fn with_suffix(&self, bytes: &[u8], suffix: &[u8]) -> blake3::Hash {
        self.rehash(&[bytes, suffix], 0..bytes.len())
    }

    fn rehash(&self, pieces: &[&[u8]], unchanged: Range<usize>) -> blake3::Hash {
        let shared = unchanged.start.div_ceil(BLOCK)..unchanged.end / BLOCK;
        let block = |block| if shared.contains(&block) { self.blocks[block] } else { hash_block(pieces, block) };
        root(pieces, &(0..size(pieces).div_ceil(BLOCK)).into_par_iter().map(block).collect::<Vec<_>>())
    }
}

fn identity(file: String, pieces: &[&[u8]], hash: blake3::Hash) -> FileIdentity {
    FileIdentity { file, size: size(pieces) as u64, hash: hash.to_string() }
}

fn root(pieces: &[&[u8]], blocks: &[ChainingValue]) -> blake3::Hash {
    if blocks.len() < 2 {
        return blake3::hash(&pieces.concat());
    }
    let [left, right] = halves(blocks);
    merge_subtrees_root(&left, &right, Mode::Hash)
}

fn size(pieces: &[&[u8]]) -> usize {
    pieces.iter().map(|piece| piece.len()).sum()
}

fn hash_block(pieces: &[&[u8]], block: usize) -> ChainingValue {
    let mut hasher = Hasher::new();
    hasher.set_input_offset((block * BLOCK) as u64);
    let (mut start, mut end) = (block * BLOCK, (block + 1) * BLOCK);
    for piece in pieces {
        hasher.update(&piece[start.min(piece.len())..end.min(piece.len())]);
        (start, end) = (start.saturating_sub(piece.len()), end.saturating_sub(piece.len()));
    }
    hasher.finalize_non_root()
}

/// The two subtrees of two or more blocks.
fn halves(blocks: &[ChainingValue]) -> [ChainingValue; 2] {
    let (left, right) = blocks.split_at(left_subtree_len((blocks.len() * BLOCK) as u64) as usize / BLOCK);
    [left, right].map(|half| match half {
        [only] => *only,
        _ => {
            let [left, right] = halves(half);
            merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_give_the_hash_of_the_whole() {
        let bytes: Vec<u8> = (0..6 * BLOCK).map(|n| (n % 251) as u8).collect();
        for length in [0, 1, BLOCK, BLOCK + 1, 2 * BLOCK, 3 * BLOCK - 7, 5 * BLOCK + 1] {
            let input = &bytes[..length];
            let digest = Digest::of(String::new(), input);
            assert_eq!(digest.build.hash, blake3::hash(input).to_string(), "{length}");
            assert_eq!(digest.with_suffix(input, b"tail"), blake3::hash(&[input, b"tail"].concat()), "{length}");

            let head = vec![7; length / 5];
            let pieces = [&head, &input[head.len()..], &b"tail"[..]];
            let output = digest.of_output(String::new(), &pieces, head.len()..length);
            assert_eq!(output.hash, blake3::hash(&pieces.concat()).to_string(), "{length}");
            assert_eq!(output.size, length as u64 + 4);
        }
    }
}
