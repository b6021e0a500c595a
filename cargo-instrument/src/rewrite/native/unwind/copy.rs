//! Copies `.eh_frame` entries to another address. Their pointers are relative to where they are stored.

use anyhow::{Context, Result};
use gimli::{CieOrFde, EhFrame, UnwindSection};

use super::fields::{lsda_field, personality_field, start_field};
use super::read::Frames;
use crate::model::function::Address;

impl Frames<'_> {
    /// The entries as they must be at `address`. Those at the offsets in `retired` are made to cover nothing.
    pub(super) fn copy_to(&self, address: Address, retired: &[usize]) -> Result<Vec<u8>> {
        let mut copy = self.bytes.to_vec();
        let section = self.section();
        let mut entries = section.entries(&self.bases);
        while let Some(entry) = entries.next()? {
            let fields = match entry {
                CieOrFde::Cie(cie) => [personality_field(self.bytes, cie.offset())?, None],
                CieOrFde::Fde(partial) => {
                    let fde = partial.parse(EhFrame::cie_from_offset)?;
                    let (start, encoding) = start_field(&fde);
                    if retired.binary_search(&fde.offset()).is_ok() {
                        copy.get_mut(start.end..start.end + start.len()).context("an entry is cut short")?.fill(0);
                    }
                    [Some((start, encoding)), lsda_field(&fde)]
                }
            };
            for (field, encoding) in fields.into_iter().flatten() {
                if encoding.application() == gimli::DW_EH_PE_pcrel {
                    adjust(copy.get_mut(field).context("an entry is cut short")?, self.address.distance_from(address))?;
                }
            }
        }
        Ok(copy)
    }
}

fn adjust(field: &mut [u8], distance: i64) -> Result<()> {
    // Zero means no pointer, whatever the encoding.
    if field.iter().all(|&byte| byte == 0) && !field.is_empty() {
        return Ok(());
    }
    if let Ok(bytes) = <&mut [u8; 4]>::try_from(&mut *field) {
        let moved = i32::try_from(i64::from(i32::from_le_bytes(*bytes)) + distance);
        *bytes = moved.context("the new tables are more than 2 GiB from the code")?.to_le_bytes();
    } else {
        let bytes = <&mut [u8; 8]>::try_from(field).ok().context("a pointer has an unsupported encoding")?;
        *bytes = i64::from_le_bytes(*bytes).wrapping_add(distance).to_le_bytes();
    }
    Ok(())
}
