//! The letter `B` in a CIE's augmentation says that return addresses are signed with AArch64's B key. gimli neither
//! reads nor writes it, but `S` carries no data either, and so can stand in for it.

use std::borrow::Cow;
use std::ops::Range;

/// A CIE opens with its length, its id and its version.
const AUGMENTATION: usize = 9;

/// The augmentation of the CIE at an offset.
pub(super) fn augmentation(section: &[u8], cie: usize) -> &[u8] {
    let rest = section.get(cie + AUGMENTATION..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}

/// The section as gimli can read it.
pub(super) fn hide(section: &[u8]) -> Cow<'_, [u8]> {
    swap(section, b'B', b'S')
}

/// Turns the signal frames that gimli wrote into frames with the B key.
pub(super) fn reveal(section: &[u8]) -> Cow<'_, [u8]> {
    swap(section, b'S', b'B')
}

fn swap(section: &[u8], from: u8, to: u8) -> Cow<'_, [u8]> {
    let mut changed = Cow::Borrowed(section);
    for entry in entries(section).filter(|entry| section[entry.clone()].get(4..8) == Some(&[0; 4])) {
        if let Some(letter) = memchr::memchr(from, augmentation(&section[entry.clone()], 0)) {
            changed.to_mut()[entry.start + AUGMENTATION + letter] = to;
        }
    }
    changed
}

fn entries(section: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let at = |start: usize| {
        let length = u32::from_le_bytes(*section.get(start..)?.first_chunk()?) as usize;
        Some(start..(start + 4).checked_add(length).filter(|&end| length != 0 && end <= section.len())?)
    };
    std::iter::successors(at(0), move |entry| at(entry.end))
}
