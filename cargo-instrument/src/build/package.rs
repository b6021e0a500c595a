//! The npm package that a wasm output is written into. Bundlers drop an import that binds nothing, as a loader's
//! does, if the package's `sideEffects` does not list the file.

use std::path::Path;

use globset::GlobBuilder;
use serde_json::Value;

use crate::formats::maps;
use crate::io::files;

/// A warning, if bundlers would drop the loader of this output.
pub fn dropped_loader(output: &Path) -> Option<String> {
    let loader = files::with_suffix(output, maps::LOADER);
    files::map(&loader).ok().filter(|text| text.starts_with(maps::LOADER_OPENING.as_bytes()))?;
    let loader = loader.canonicalize().ok()?;
    let root = loader.ancestors().find(|folder| folder.join("package.json").is_file())?;
    let (manifest, within) = (root.join("package.json"), files::slashed(loader.strip_prefix(root).ok()?));
    let package: Value = serde_json::from_str(&files::read_text(&manifest).ok()?).ok()?;
    let is_kept = match &package["sideEffects"] {
        Value::Bool(has_any) => *has_any,
        Value::String(pattern) => matches(pattern, &within),
        Value::Array(patterns) => patterns.iter().filter_map(Value::as_str).any(|pattern| matches(pattern, &within)),
        _ => true,
    };
    (!is_kept).then(|| {
        format!(
            "bundlers will drop an import of the loader, since `sideEffects` in `{}` does not list it\n  \
             = help: add {} to that list, or write the output outside the package",
            files::relative(&manifest).display(),
            Value::from(format!("./{within}"))
        )
    })
}

/// As webpack reads it: a pattern without a slash matches in any folder.
fn matches(pattern: &str, path: &str) -> bool {
    let pattern =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    GlobBuilder::new(&pattern).literal_separator(true).build().is_ok_and(|glob| glob.compile_matcher().is_match(path))
}
