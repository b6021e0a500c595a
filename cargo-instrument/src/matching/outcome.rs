//! What matching two builds found, and the remap file that says so.

use std::fmt;

use crate::model::names;
use crate::model::wording::counted;

#[derive(Default)]
pub struct Outcome {
    /// `(old, new)` spellings. One symbol may have several.
    pub pairs: Vec<(String, String)>,
    pub renamed: usize,
    pub unchanged: usize,
    /// Changed symbols that one build or both have only in DWARF.
    pub inlined: usize,
    /// Old symbols for which the evidence leaves several candidates.
    pub ambiguous: Vec<String>,
    /// Old symbols with no candidate.
    pub unmatched: Vec<String>,
}

impl Outcome {
    pub fn summary(&self) -> String {
        let Self { renamed, unchanged, ambiguous, unmatched, .. } = self;
        let (ambiguous, unmatched) = (ambiguous.len(), unmatched.len());
        let mut renamed = counted(*renamed, "changed symbol");
        if self.inlined > 0 {
            renamed += &format!(" and {}", counted(self.inlined, "inlined function"));
        }
        format!("{renamed} ({unchanged} unchanged, {ambiguous} ambiguous, {unmatched} unmatched)")
    }
}

/// A symbol, with its name if that says more.
pub fn describe(symbol: &str) -> String {
    let name = names::demangle(symbol);
    if name == symbol { name } else { format!("{symbol} ({name})") }
}

/// The file. llvm-profdata takes exactly one space on a line, and comments that start in column 0.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let comment = |f: &mut fmt::Formatter, kind: &str, text: &str| {
            writeln!(f, "# {kind}: {}", text.replace(char::is_control, "\u{fffd}"))
        };
        let fits = |name: &str| !name.is_empty() && !name.starts_with('#') && !name.contains(char::is_whitespace);
        writeln!(f, "# Pairs {}.", self.summary())?;
        for (old, new) in &self.pairs {
            if fits(old) && fits(new) {
                writeln!(f, "{old} {new}")?;
            } else {
                comment(f, "paired, but this format cannot hold the names", &format!("{old} => {new}"))?;
            }
        }
        self.ambiguous.iter().try_for_each(|symbol| comment(f, "ambiguous", &describe(symbol)))?;
        self.unmatched.iter().try_for_each(|symbol| comment(f, "unmatched", &describe(symbol)))
    }
}
