//! Writes the text form of an instrumentation profile, line for line as `llvm-profdata merge --text` does.

use std::io::{Result, Write};

use super::{Level, OPTIONS, Profile, Record, SIZE_KIND, UNKNOWN_TARGET, VALUE_KINDS, Value};
use crate::formats::llvm::Encoding;

impl Profile {
    /// `bound_for` is the encoding that the text will end up in.
    pub fn write_text(&self, out: &mut dyn Write, bound_for: Encoding) -> Result<()> {
        self.write_header(out)?;
        for ((name, hash), record) in &self.records {
            writeln!(out, "{name}\n# Func Hash:\n{hash}\n# Num Counters:\n{}", record.counters.len())?;
            writeln!(out, "# Counter Values:")?;
            record.counters.iter().try_for_each(|count| writeln!(out, "{count}"))?;
            if !record.bitmap.is_empty() {
                writeln!(out, "# Num Bitmap Bytes:\n${}\n# Bitmap Byte Values:", record.bitmap.len())?;
                record.bitmap.iter().try_for_each(|byte| writeln!(out, "{byte:#x}"))?;
                writeln!(out)?;
            }
            self.write_sites(out, record, bound_for)?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn write_header(&self, out: &mut dyn Write) -> Result<()> {
        match self.level {
            Some(Level::Ir) => writeln!(out, "# IR level Instrumentation Flag\n:ir")?,
            Some(Level::ContextSensitiveIr) => writeln!(out, "# CSIR level Instrumentation Flag\n:csir")?,
            Some(Level::FrontEnd) | None => {}
        }
        for ((flag, comment), _) in OPTIONS.iter().zip(self.options).filter(|(_, set)| *set) {
            writeln!(out, "# {comment}\n:{flag}")?;
        }
        let Some(temporal) = &self.temporal else { return Ok(()) };
        writeln!(out, ":temporal_prof_traces\n# Num Temporal Profile Traces:\n{}", temporal.traces.len())?;
        writeln!(out, "# Temporal Profile Trace Stream Size:\n{}", temporal.seen)?;
        for (weight, names) in &temporal.traces {
            writeln!(out, "# Weight:\n{weight}\n{},", names.join(","))?;
        }
        writeln!(out)
    }

    fn write_sites(&self, out: &mut dyn Write, record: &Record, bound_for: Encoding) -> Result<()> {
        let kinds: Vec<_> = record.sites.iter().enumerate().filter(|(_, sites)| !sites.is_empty()).collect();
        if !kinds.is_empty() {
            writeln!(out, "# Num Value Kinds:\n{}", kinds.len())?;
        }
        for (kind, sites) in kinds {
            writeln!(out, "# ValueKind = {}:\n{kind}\n# NumValueSites:\n{}", VALUE_KINDS[kind], sites.len())?;
            for site in sites {
                writeln!(out, "{}", site.len())?;
                for value in site {
                    match kind {
                        SIZE_KIND => writeln!(out, "{}:{}", value.key, value.count)?,
                        _ => writeln!(out, "{}:{}", self.target_name(value, bound_for), value.count)?,
                    }
                }
            }
        }
        Ok(())
    }

    /// LLVM's text names only the targets that have a record, while its binary form identifies them all. A target
    /// that the remap file renamed shows its new name.
    fn target_name<'a>(&self, value: &'a Value, bound_for: Encoding) -> &'a str {
        let recorded = |name: &str| self.records.range((name.to_owned(), 0)..=(name.to_owned(), u64::MAX)).count() > 0;
        let shown = |name: &&str| bound_for == Encoding::Binary || value.renamed || recorded(name);
        value.target.as_deref().filter(shown).unwrap_or(UNKNOWN_TARGET)
    }
}
