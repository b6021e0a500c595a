//! Writes the text form of a sample profile, line for line as `llvm-profdata merge --sample --text` does.

use std::cmp::Reverse;
use std::fmt;
use std::io::{Result, Write};

use super::{Location, Profile, Samples};

impl Profile {
    pub fn write_text(&self, out: &mut dyn Write) -> Result<()> {
        let style = self.style.unwrap_or_default();
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|(_, samples)| Reverse(samples.total));
        for (context, samples) in functions {
            let ((name, _), callers) = context.split_last().expect("a context ends with its function");
            if style.contexts {
                write!(out, "[")?;
                callers.iter().try_for_each(|(caller, location)| write!(out, "{caller}:{location} @ "))?;
                write!(out, "{name}]")?;
            } else {
                write!(out, "{name}")?;
            }
            writeln!(out, ":{}:{}", samples.total, samples.head)?;
            samples.write_body(out, 1, style.probes)?;
        }
        Ok(())
    }
}

impl Samples {
    fn write_body(&self, out: &mut dyn Write, depth: usize, probes: bool) -> Result<()> {
        let indent = " ".repeat(depth);
        for (location, line) in &self.lines {
            write!(out, "{indent}{location}: {}", line.count)?;
            let mut targets: Vec<_> = line.targets.iter().collect();
            targets.sort_by_key(|(_, count)| Reverse(**count));
            targets.iter().try_for_each(|(target, count)| write!(out, " {target}:{count}"))?;
            writeln!(out)?;
        }
        for ((location, name), callee) in &self.inlined {
            writeln!(out, "{indent}{location}: {name}:{}", callee.total)?;
            callee.write_body(out, depth + 1, probes)?;
        }
        if probes {
            writeln!(out, "{indent}!CFGChecksum: {}", self.checksum)?;
        }
        match self.attributes {
            Some(attributes @ 1..) => writeln!(out, "{indent}!Attributes: {attributes}"),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.line),
            discriminator => write!(f, "{}.{discriminator}", self.line),
        }
    }
}
