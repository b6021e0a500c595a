//! The values that a catalog's binary sections are made of: LEB128 numbers, differences, texts and lists.

use anyhow::{Context, Result, ensure};
use gimli::leb128;
use index_vec::Idx;

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn number(&mut self, number: impl Into<u64>) {
        match number.into() {
            small @ ..0x80 => self.0.push(small as u8),
            number => _ = leb128::write::unsigned(&mut self.0, number).expect("memory takes any write"),
        }
    }

    pub fn length(&mut self, length: usize) {
        self.number(length as u64);
    }

    /// The difference from `previous`, which then becomes `number`. Neighbours are alike, so most take one byte.
    pub fn after(&mut self, previous: &mut u64, number: impl Into<u64>) {
        let number = number.into();
        let difference = number.wrapping_sub(std::mem::replace(previous, number)) as i64;
        self.number(((difference << 1) ^ (difference >> 63)) as u64);
    }

    pub fn text(&mut self, text: &str) {
        self.length(text.len());
        self.0.extend(text.as_bytes());
    }

    /// Whether each is present, from the lowest bit up.
    pub fn flags<const N: usize>(&mut self, flags: [bool; N]) {
        self.number(flags.iter().rev().fold(0_u64, |bits, &flag| bits << 1 | u64::from(flag)));
    }
}

pub struct Decoder<'a> {
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    /// Runs `read`, and adds the offset to its error. Bytes after what it reads are for later releases.
    pub fn run<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut decoder = Self { rest: bytes };
        read(&mut decoder).with_context(|| format!("at byte {} of its content", bytes.len() - decoder.rest.len()))
    }

    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let number = match *self.rest {
            [small @ 0..0x80, ..] => {
                self.rest = &self.rest[1..];
                small.into()
            }
            _ => {
                let mut reader = gimli::EndianSlice::new(self.rest, gimli::LittleEndian);
                let number = leb128::read::unsigned(&mut reader).ok().context("a number is cut short or too long")?;
                self.rest = reader.slice();
                number
            }
        };
        narrow(number)
    }

    pub fn after<T: TryFrom<u64>>(&mut self, previous: &mut u64) -> Result<T> {
        let zigzag: u64 = self.number()?;
        *previous = previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        narrow(*previous)
    }

    /// As [`Self::after`], for an index into a list of `length` items.
    pub fn index_after<I: Idx>(&mut self, previous: &mut u64, length: usize) -> Result<I> {
        let index: usize = self.after(previous)?;
        ensure!(index < length, "an index is {index}, in a list of {length}");
        Ok(I::from_usize(index))
    }

    pub fn text(&mut self) -> Result<String> {
        let length: usize = self.number()?;
        let text = self.rest.split_off(..length).context("a text is cut short")?;
        Ok(str::from_utf8(text).context("a text is not UTF-8")?.to_owned())
    }

    pub fn flags<const N: usize>(&mut self) -> Result<[bool; N]> {
        let bits: u64 = self.number()?;
        ensure!(bits >> N == 0, "there are flags that no release writes");
        Ok(std::array::from_fn(|bit| bits >> bit & 1 == 1))
    }

    /// A length, and then that many items. `read` is also given those before the one that it reads.
    pub fn list<T>(&mut self, what: &str, mut read: impl FnMut(&mut Self, &[T]) -> Result<T>) -> Result<Vec<T>> {
        const MOST_ITEMS: usize = 1 << 26;
        let length: usize = self.number()?;
        ensure!(length <= MOST_ITEMS, "it has more than {MOST_ITEMS} {what}s");
        ensure!(length <= self.rest.len(), "its list of {what}s is cut short");
        let mut items = Vec::new();
        for index in 0..length {
            let item = read(self, &items).with_context(|| format!("{what} {index} is not valid"))?;
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items)
    }
}

fn narrow<T: TryFrom<u64>>(number: u64) -> Result<T> {
    T::try_from(number).ok().with_context(|| format!("the number {number} is too large"))
}
