//! Edits the notes that describe the code: its build id, its USDT markers, and the control-flow protection that it
//! supports.

use std::collections::BTreeMap;

use object::elf as abi;

use super::image::Image;
use crate::formats::elf::usdt::{self, Marker};
use crate::model::function::Address;

impl Image<'_> {
    /// Stops declaring a feature, and returns whether the input declared it.
    pub fn withdraw_feature(&mut self, property: abi::GnuPropertyType, bit: u32) -> bool {
        if let Some(offset) = self.elf.property_offset(property) {
            let flags = self.bytes[offset..].first_chunk_mut().expect("the note holds it");
            *flags = (u32::from_le_bytes(*flags) & !bit).to_le_bytes();
        }
        self.elf.has_feature(property, bit)
    }

    /// Points each marker's note at the address where its no-op now runs.
    pub fn move_markers(&mut self, markers: &[Marker], now_at: &BTreeMap<Address, Address>) {
        let Some(index) = self.elf.sections.position(|section| section.name == usdt::SECTION.as_bytes()) else {
            return;
        };
        let mut notes = self.elf.sections[index].bytes.to_vec();
        for marker in markers {
            let stored = marker.stored.wrapping_add(now_at[&marker.address] - marker.address);
            notes[marker.offset..][..8].copy_from_slice(&stored.to_le_bytes());
        }
        if notes != self.elf.sections[index].bytes {
            self.set_section(index, notes);
        }
    }

    /// Gives the output a build id of its own, so that caches of symbols do not take it for the input.
    pub fn renew_build_id(&mut self, added_code: &[u8]) {
        if let Some(id) = self.elf.build_id_range() {
            let id = &mut self.bytes[id];
            blake3::Hasher::new().update(id).update(added_code).finalize_xof().fill(id);
        }
    }
}
