//! The part of the output that follows the input's loaded bytes. It is a list of pieces, so that large ranges of the
//! input, such as its debug information, are not copied in memory.

use std::ops::Range;

use crate::rewrite::interface::Piece;

pub(super) struct Tail {
    pub pieces: Vec<Piece>,
    /// The length of the file so far.
    end: u64,
}

impl Tail {
    /// Starts with the rest of the input, which stays where it is.
    pub fn new(kept: Range<usize>) -> Self {
        Self { end: kept.end as u64, pieces: vec![Piece::Kept(kept)] }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn push(&mut self, piece: Piece) {
        self.end += length(&piece);
        self.pieces.push(piece);
    }

    /// Writes at or past the end of the file.
    pub fn write_at(&mut self, offset: u64, bytes: Vec<u8>) {
        self.push(Piece::New(vec![0; offset.saturating_sub(self.end) as usize]));
        self.push(Piece::New(bytes));
    }

    /// Writes a table, and returns its offset.
    pub fn append(&mut self, bytes: Vec<u8>) -> u64 {
        let offset = self.end.next_multiple_of(8);
        self.write_at(offset, bytes);
        offset
    }

    /// Puts zeros in place of those of these bytes that stay where the input has them.
    pub fn blank(&mut self, offsets: Range<u64>) {
        let (from, to) = (offsets.start as usize, offsets.end as usize);
        let holds = |piece: &Piece| matches!(piece, Piece::Kept(kept) if kept.start <= from && to <= kept.end);
        let Some(position) = self.pieces.iter().position(holds) else { return };
        if let Piece::Kept(Range { start, end }) = self.pieces[position] {
            let parts = [Piece::Kept(start..from), Piece::New(vec![0; to - from]), Piece::Kept(to..end)];
            self.pieces.splice(position..=position, parts);
        }
    }

    /// The piece of new bytes that starts at an offset.
    pub fn written_at(&self, offset: u64) -> Option<&[u8]> {
        let mut start = self.end;
        self.pieces.iter().rev().find_map(|piece| {
            start -= length(piece);
            match piece {
                Piece::New(bytes) if start == offset && !bytes.is_empty() => Some(&bytes[..]),
                _ => None,
            }
        })
    }
}

fn length(piece: &Piece) -> u64 {
    match piece {
        Piece::Kept(range) => range.len() as u64,
        Piece::New(bytes) => bytes.len() as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_aligned_and_can_be_found_again() {
        let mut tail = Tail::new(10..21);
        assert_eq!(tail.append(vec![1, 2, 3]), 24);
        assert_eq!(tail.append(vec![4]), 32);
        assert_eq!(tail.end(), 33);
        assert_eq!(tail.written_at(24), Some(&[1, 2, 3][..]));
        assert_eq!(tail.written_at(10), None);
    }
}
