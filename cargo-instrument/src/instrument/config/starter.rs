//! Adds a commented table to a manifest, for `init`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml_edit::Item;

use super::table::Source;
use crate::io::files;

/// Every line but the first is a comment, so that adding it changes no result.
const STARTER: &str = r#"[{table}]
# Every key is optional. `cargo instrument list` shows what they select.
# probe = "count"               # count | lines | time | log | hooks | trace
# functions = ["{crate}::*"]    # globs; the default is the workspace's crates and exported functions
# exclude = ["*::fmt"]          # wins over everything
# functions-file = "funcs.txt"  # exact names, one a line; `name;label` gives a label too
# hot-only = "last.iprof"       # keep only the functions that ran in this profile
# min-size = 0                  # bytes

# [{table}.labels]
# parsing = ["{crate}::parse::*"]  # the first label that matches wins
"#;

pub enum Outcome {
    Added(String),
    AlreadyThere(String),
}

/// Appends the table, which leaves every byte before it alone. Gives the table's name.
pub fn add_to(manifest: &Path) -> Result<Outcome> {
    let text = files::read_toml(manifest)?;
    let document = Source { path: manifest, text: &text }.parse()?;
    let owner = ["package", "workspace"].into_iter().find(|owner| document.contains_key(owner));
    let owner = owner.with_context(|| format!("`{}` has neither [package] nor [workspace]", manifest.display()))?;
    let table = format!("{owner}.metadata.instrument");
    if document.contains_key("instrument") {
        return Ok(Outcome::AlreadyThere("instrument".to_owned()));
    }
    if document[owner].get("metadata").and_then(|metadata| metadata.get("instrument")).is_some() {
        return Ok(Outcome::AlreadyThere(table));
    }

    let name = document[owner].get("name").and_then(Item::as_str).unwrap_or("my_crate").replace('-', "_");
    let gap = if text.ends_with('\n') { "\n" } else { "\n\n" };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let addition = format!("{gap}{STARTER}").replace("{table}", &table).replace("{crate}", &name);
    let addition = addition.replace('\n', newline);
    ensure!(
        toml_edit::Document::parse(text.clone() + &addition).is_ok(),
        "cannot add [{table}] to `{}`: `{owner}.metadata` is an inline table, which TOML does not let a later line \
         extend; write it as [{owner}.metadata] first",
        manifest.display()
    );
    let original = std::fs::read(manifest)?;
    ensure!(original.ends_with(text.as_bytes()), "`{}` is UTF-16, which cargo cannot read", manifest.display());
    files::write_atomically(manifest, |file| Ok(file.write_all(&[&original, addition.as_bytes()].concat())?))?;
    Ok(Outcome::Added(table))
}
