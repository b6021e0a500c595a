//! The dependency file that tells Make, Ninja and CMake when to rewrite again.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::formats::profile;

/// One rule. `target` is spelled as the build system gave it; the inputs are absolute, so that they hold in any folder.
pub fn rule<'a>(target: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<String> {
    let mut rule = escape(target)? + ":";
    for input in inputs {
        // A folder of profiles changes when one is added, and when one is written again.
        let within = if input.is_dir() { profile::find(input, &mut Vec::new())? } else { Vec::new() };
        for path in [input].into_iter().chain(within.iter().map(|file| file.path.as_path())) {
            rule += &format!(" {}", escape(&std::path::absolute(path)?)?);
        }
    }
    Ok(rule + "\n")
}

fn escape(path: &Path) -> Result<String> {
    let text = path.to_str().unwrap_or("\n");
    ensure!(!text.contains(['\n', '\r']), "a depfile cannot hold the path {path:?}");
    Ok(text.replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#"))
}
