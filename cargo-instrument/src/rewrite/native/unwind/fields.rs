//! Finds the pointers in an `.eh_frame` entry. gimli does not say where they are stored, so this follows the layout in
//! the Linux Standard Base, "Exception Frames".

use std::ops::Range;

use anyhow::{Result, ensure};
use gimli::{DwEhPe, LittleEndian, Reader as _};

pub(super) type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub(super) type Fde<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;

/// A pointer's offset in the section, and its encoding.
type Field = (Range<usize>, DwEhPe);

/// An entry opens with its length, and its CIE's id or offset.
const ENTRY_HEADER: usize = 8;

fn field(offset: usize, encoding: DwEhPe) -> Field {
    let size = match encoding.format() {
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => 4,
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => 8,
        _ => 0,
    };
    (offset..offset + size, encoding)
}

pub(super) fn start_field(fde: &Fde) -> Field {
    field(fde.offset() + ENTRY_HEADER, fde.cie().fde_address_encoding().unwrap_or(gimli::DW_EH_PE_absptr))
}

/// It follows the code's start and length, and one byte for the length of the augmentation.
pub(super) fn lsda_field(fde: &Fde) -> Option<Field> {
    let (start, _) = start_field(fde);
    Some(field(start.end + start.len() + 1, fde.cie().lsda_encoding()?))
}

pub(super) fn personality_field(section: &[u8], cie: usize) -> Result<Option<Field>> {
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
