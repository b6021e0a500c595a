//! Copies `.eh_frame` entries to another address. Their pointers are relative to where they are stored, and gimli
//! does not say where that is, so this follows the layout in the Linux Standard Base, "Exception Frames".

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use gimli::{CieOrFde, DwEhPe, EhFrame, Reader as _, UnwindSection};

use super::read::{Fde, Frames, Reader};
use crate::model::function::Address;

/// A pointer's offset in the section, and its encoding.
type Field = (Range<usize>, DwEhPe);

/// An entry opens with its length, and its CIE's id or offset.
const ENTRY_HEADER: usize = 8;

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

fn field(offset: usize, encoding: DwEhPe) -> Field {
    let size = match encoding.format() {
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => 4,
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => 8,
        _ => 0,
    };
    (offset..offset + size, encoding)
}

fn start_field(fde: &Fde) -> Field {
    field(fde.offset() + ENTRY_HEADER, fde.cie().fde_address_encoding().unwrap_or(gimli::DW_EH_PE_absptr))
}

/// It follows the code's start and length, and one byte for the length of the augmentation.
pub(super) fn lsda_field(fde: &Fde) -> Option<Field> {
    let (start, _) = start_field(fde);
    Some(field(start.end + start.len() + 1, fde.cie().lsda_encoding()?))
}

fn personality_field(section: &[u8], cie: usize) -> Result<Option<Field>> {
    let mut input = Reader::new(&section[cie..], gimli::LittleEndian);
    input.skip(ENTRY_HEADER)?;
    let version = input.read_u8()?;
    let augmentation = input.read_null_terminated_slice()?;
    let Some(personality) = augmentation.iter().position(|&letter| letter == b'P') else { return Ok(None) };
    ensure!(version <= 3, "an entry has the unknown version {version}");
    let (_code_factor, _data_factor) = (input.read_uleb128()?, input.read_sleb128()?);
    let (_return_register, _augmentation_length) = (input.read_uleb128()?, input.read_uleb128()?);
    input.skip(augmentation[..personality].iter().filter(|letter| matches!(letter, b'L' | b'R')).count())?;
    let encoding = DwEhPe(input.read_u8()?);
    Ok(Some(field(section.len() - input.len(), encoding)))
}
