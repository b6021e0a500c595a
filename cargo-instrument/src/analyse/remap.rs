//! Reads either side of `remap`: a build, in any of the forms that describe one.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::merge::input::Content;
use crate::formats::kind::Format;
use crate::formats::llvm::{self, Profdata};
use crate::formats::maps::SymbolMap;
use crate::formats::{dwarf, profile};
use crate::io::files;
use crate::matching::{Inventory, profile_names};
use crate::rewrite::Artifact;

/// Lists the functions of an artifact, a symbol map, a profile or a list of symbols.
pub fn read_inventory(path: &Path, profdata: &mut Profdata, warnings: &mut Vec<String>) -> Result<Inventory> {
    let name = path.display();
    let mapped = path.is_file().then(|| files::map_module(path)).transpose()?;
    let bytes = mapped.as_deref().unwrap_or_default();
    let inventory = match Format::of(bytes) {
        Ok(format) => of_artifact(format, bytes).with_context(|| format!("cannot read `{name}`"))?,
        Err(_) => match Content::read(path, profdata)? {
            Content::Ours => {
                let file = profile::Found { path: path.to_owned(), in_folder: false };
                let records = profile::Reader::default().read_found(&file, warnings)?.unwrap_or_default();
                Inventory::of_profile(&profile::Profile { records, ..Default::default() })
            }
            Content::Llvm(kind, _, text) => Inventory::of_llvm_profile(&llvm::Profile::of(kind, &text, warnings)?),
            Content::Other(text) if text.content.trim_start().starts_with('{') => Inventory::of_map(
                &SymbolMap::parse(&text.content).with_context(|| format!("cannot read the symbol map `{name}`"))?,
            ),
            Content::Other(text) => Inventory::of_list(text.lines()),
        },
    };
    ensure!(!inventory.functions.is_empty() || !inventory.profile_names.is_empty(), "`{name}` names no function");
    Ok(inventory)
}

fn of_artifact(format: Format, bytes: &[u8]) -> Result<Inventory> {
    let artifact = Artifact::open(format, bytes, None)?;
    let mut inventory = Inventory::of_artifact(&artifact.functions()?, &artifact.shapes()?);
    inventory.debug_names = dwarf::plain_names(bytes);
    if format == Format::Elf {
        inventory.profile_names = profile_names::in_elf(bytes)?;
    }
    Ok(inventory)
}
