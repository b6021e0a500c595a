//! The notes of `<sys/sdt.h>`, from which gdb, bpftrace, perf and SystemTap learn the addresses of USDT markers.

use super::Elf;
use crate::model::function::Address;

pub const SECTION: &str = ".note.stapsdt";
const NT_STAPSDT: u32 = 3;

pub struct Marker {
    /// The address of its no-op.
    pub address: Address,
    /// The number in the note. It differs from the address if the file was prelinked.
    pub stored: u64,
    /// Where that number is in the section.
    pub offset: usize,
}

pub fn markers(elf: &Elf) -> Vec<Marker> {
    let Some(section) = elf.section(SECTION) else { return Vec::new() };
    let base = elf.section(".stapsdt.base").map(|base| base.address);
    let notes = section.notes().filter(|note| note.name == b"stapsdt" && note.kind.0 == NT_STAPSDT);
    let markers = notes.filter_map(|note| {
        let [stored, stored_base] = note.contents.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let address = base.map_or(Address(stored), |base| base + stored.wrapping_sub(stored_base));
        Some(Marker { address, stored, offset: note.offset })
    });
    markers.collect()
}
