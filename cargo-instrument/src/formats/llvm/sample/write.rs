//! Writes the text form of a sample profile, line for line as `llvm-profdata merge --sample --text` does.

use std::cmp::Reverse;
use std::collections::BTreeMap;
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
        // LLVM puts a call's vtables after its samples, or after the callees that are inlined there.
        let mut unwritten = BTreeMap::from_iter(&self.vtables);
        let write_vtables = |out: &mut dyn Write, location: &Location, vtables: &BTreeMap<String, u64>| {
            write!(out, "{indent}{location}: vtables ")?;
            vtables.iter().try_for_each(|(vtable, count)| write!(out, "{vtable}:{count} "))?;
            writeln!(out)
        };
        for (location, line) in &self.lines {
            write!(out, "{indent}{location}: {}", line.count)?;
            let mut targets: Vec<_> = line.targets.iter().collect();
            targets.sort_by_key(|(_, count)| Reverse(**count));
            targets.iter().try_for_each(|(target, count)| write!(out, " {target}:{count}"))?;
            writeln!(out)?;
            unwritten.remove(location).map_or(Ok(()), |vtables| write_vtables(out, location, vtables))?;
        }
        let mut inlined = self.inlined.iter().peekable();
        while let Some(((location, name), callee)) = inlined.next() {
            writeln!(out, "{indent}{location}: {name}:{}", callee.total)?;
            callee.write_body(out, depth + 1, probes)?;
            if inlined.peek().is_none_or(|((next, _), _)| next != location) {
                unwritten.remove(location).map_or(Ok(()), |vtables| write_vtables(out, location, vtables))?;
            }
        }
        unwritten.into_iter().try_for_each(|(location, vtables)| write_vtables(out, location, vtables))?;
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
