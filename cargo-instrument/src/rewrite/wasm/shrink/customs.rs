//! Decides which of the original's custom sections the first download has.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::file::BRANCH_HINTS;
use crate::formats::wasm::Outline;
use crate::rewrite::wasm::splice::{new_build_id, positional};

type Section<'a> = (&'a str, Cow<'a, [u8]>);

#[derive(Default)]
pub struct Customs<'a> {
    /// Those that stand before every other section, as `dylink.0` must.
    pub leading: Vec<Section<'a>>,
    pub trailing: Vec<Section<'a>>,
    /// What is left out, in words, and its bytes in all.
    pub dropped: IndexSet<&'static str>,
    pub dropped_size: u64,
}

impl<'a> Customs<'a> {
    pub fn choose(module: &Outline<'a>, build: &blake3::Hash) -> Self {
        let leading = module.sections.iter().take_while(|section| section.name.is_some()).count();
        let mut customs = Self::default();
        for (position, section) in module.customs.iter().enumerate() {
            let (name, data) = (section.name(), section.data());
            let dropped = match name {
                // Each file gets those of its own functions.
                BRANCH_HINTS => continue,
                // These are for further tools, and the output is final.
                "producers" | "target_features" => continue,
                "name" => Some("the names"),
                _ if name.starts_with(".debug_") => Some("the DWARF"),
                _ => positional(name),
            };
            if let Some(what) = dropped {
                customs.dropped.insert(what);
                customs.dropped_size += section.range().len() as u64;
                continue;
            }
            let data = if name == "build_id" { new_build_id(data, build).into() } else { data.into() };
            (if position < leading { &mut customs.leading } else { &mut customs.trailing }).push((name, data));
        }
        customs
    }
}
