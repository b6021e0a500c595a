//! The remap file: lines of `old new`, as `llvm-profdata merge -r` reads them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::io::files;
use crate::io::lines::Lines;

/// The new symbol for each old one. The first rule for a name wins, and rules do not chain.
#[derive(Default)]
pub struct Renames(HashMap<String, String>);

impl Renames {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path).context("cannot read the remap file")
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut renames = HashMap::new();
        let mut lines = Lines::new(text, path);
        while let Some(line) = lines.next() {
            let [old, new] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!(lines.unexpected("`old_symbol new_symbol`"));
            };
            renames.entry(old.to_owned()).or_insert_with(|| new.to_owned());
        }
        Ok(Self(renames))
    }

    /// The same rules for a profile that spells each symbol another way.
    pub fn respelled(&self, spell: impl Fn(&str) -> String) -> Self {
        Self(self.0.iter().map(|(old, new)| (spell(old), spell(new))).collect())
    }

    pub fn get(&self, symbol: &str) -> Option<&str> {
        self.0.get(symbol).map(String::as_str)
    }

    pub fn apply(&self, symbol: &str) -> String {
        self.get(symbol).unwrap_or(symbol).to_owned()
    }
}
