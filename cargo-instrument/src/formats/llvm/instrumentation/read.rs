//! Reads the text form of an instrumentation profile.

use anyhow::{Context, Result};

use super::{Level, MAX_SITE_VALUES, MAX_TRACES, OPTIONS, Profile, Record, SIZE_KIND, VALUE_KINDS, Value};
use crate::formats::llvm::unless_cut_short;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::renames::Renames;
use crate::io::lines::Lines;

impl Profile {
    /// Adds a profile to this one, a record at a time.
    pub fn add_text(
        &mut self,
        mut lines: Lines,
        weight: u64,
        renames: &Renames,
        warnings: &mut Warnings,
    ) -> Result<()> {
        self.add_header(&mut lines, renames, warnings)?;
        let mut any_whole = false;
        while let Some(name) = lines.next() {
            let place = lines.clone();
            let (hash, record) = match record(&mut lines, renames) {
                Ok(read) => read,
                Err(fault) => return unless_cut_short(fault, &lines, any_whole, warnings),
            };
            any_whole = true;
            self.add_record((renames.apply(name), hash), record, weight, warnings).with_context(|| place.place())?;
        }
        Ok(())
    }

    fn add_header(&mut self, lines: &mut Lines, renames: &Renames, warnings: &mut Warnings) -> Result<()> {
        let mut level = None;
        while let Some(flag) = lines.peek().and_then(|line| line.strip_prefix(':')) {
            lines.next();
            match flag.to_ascii_lowercase().as_str() {
                "fe" => level = level.max(Some(Level::FrontEnd)),
                "ir" => level = level.max(Some(Level::Ir)),
                "csir" => level = Some(Level::ContextSensitiveIr),
                "not_entry_first" => {}
                "temporal_prof_traces" => self.add_traces(lines, renames, warnings)?,
                flag => {
                    let option = OPTIONS.iter().position(|(name, _)| *name == flag);
                    self.options[option.ok_or_else(|| lines.unexpected("a header such as `:ir` or `:fe`"))?] = true;
                }
            }
        }
        level.map_or(Ok(()), |level| self.add_level(level)).with_context(|| lines.place())
    }

    fn add_traces(&mut self, lines: &mut Lines, renames: &Renames, warnings: &mut Warnings) -> Result<()> {
        let temporal = self.temporal.get_or_insert_default();
        let count = lines.parse("the number of temporal traces", prefixed_number)?;
        let seen = lines.parse("the size of the trace stream", prefixed_number)?;
        temporal.seen = temporal.seen.saturating_add(seen);
        for _ in 0..count {
            let weight = lines.parse("a trace's weight", prefixed_number)?;
            let names = lines.parse("a trace's functions", Some)?.split(',').map(str::trim);
            let names: Vec<_> = names.filter(|name| !name.is_empty()).map(|name| renames.apply(name)).collect();
            if temporal.traces.len() < MAX_TRACES {
                temporal.traces.push((weight, names));
            } else if let Some(first) = names.first() {
                warnings.add("starts a temporal trace that was left out: a profile holds 100", first);
            }
        }
        Ok(())
    }
}

/// What follows a function's name: its hash and its counts.
fn record(lines: &mut Lines, renames: &Renames) -> Result<(u64, Record)> {
    let hash = lines.parse("a function's hash", prefixed_number)?;
    let mut record = Record::default();
    for _ in 0..lines.parse("the number of counters, at least 1", |line| number(line).filter(|&n| n > 0))? {
        record.counters.push(lines.parse("a counter's value", number)?);
    }
    if lines.peek().is_some_and(|line| line.starts_with('$')) {
        for _ in 0..lines.parse("`$` and the number of bitmap bytes", |line| prefixed_number(line[1..].trim()))? {
            record.bitmap.push(lines.parse("a bitmap byte", |line| prefixed_number(line)?.try_into().ok())?);
        }
    }
    // Anything but a number is the next function's name.
    if lines.peek().and_then(number).is_some() {
        let kinds = VALUE_KINDS.len();
        let below = |limit| move |line: &str| line.parse::<usize>().ok().filter(|&n| n < limit);
        for _ in 0..lines.parse("the number of value kinds, at most 3", below(kinds + 1))? {
            let kind = lines.parse("a value kind from 0 to 2", below(kinds))?;
            for _ in 0..lines.parse("the number of value sites", number)? {
                record.sites[kind].push(site(lines, kind, renames)?);
            }
        }
    }
    Ok((hash, record))
}

fn site(lines: &mut Lines, kind: usize, renames: &Renames) -> Result<Vec<Value>> {
    let mut site: Vec<Value> = Vec::new();
    for _ in 0..lines.parse("the number of a site's values", number)? {
        let value = lines.parse("`value:count`", |line| {
            let (value, count) = line.rsplit_once(':')?;
            let count = number(count)?;
            Some(match kind {
                SIZE_KIND => Value { key: number(value)?, target: None, renamed: false, count },
                _ => Value::target(value, renames.get(value), count),
            })
        })?;
        // A remap file may give two targets one name.
        let same = |known: &&mut Value| value.target.is_some() && known.key == value.key;
        match site.iter_mut().take(MAX_SITE_VALUES).find(same) {
            Some(known) => known.count = known.count.saturating_add(value.count),
            None => site.push(value),
        }
    }
    Ok(site)
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}

/// A number in the radix that its prefix gives, as in C.
fn prefixed_number(text: &str) -> Option<u64> {
    let (radix, prefix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, 2),
        [b'0', b'b' | b'B', ..] => (2, 2),
        [b'0', ..] => (8, 0),
        _ => (10, 0),
    };
    u64::from_str_radix(&text[prefix..], radix).ok()
}
