//! Reads the text form of a sample profile.

use anyhow::{Result, bail};

use super::{Context, Location, Profile, Samples, Style, add_counts};
use crate::formats::llvm::counts::Adder;
use crate::formats::llvm::unless_cut_short;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::renames::Renames;
use crate::io::lines::Lines;

/// The deepest inlining that is read. Compilers stay below a hundred levels.
const MAX_DEPTH: usize = 400;
const BODY_FORM: &str = "`offset[.discriminator]: samples [target:samples]…` or `offset[.discriminator]: callee:total`";

/// Whether a line opens a function of a sample profile.
pub fn is_function_header(line: &str) -> bool {
    header(line).is_some()
}

struct Reader<'a, 'b> {
    lines: Lines<'a>,
    renames: &'b Renames,
    warnings: &'b mut Warnings,
}

impl Profile {
    /// Adds a profile to this one, a function at a time.
    pub(super) fn add_text(
        &mut self,
        lines: Lines,
        weight: u64,
        renames: &Renames,
        warnings: &mut Warnings,
    ) -> Result<()> {
        let mut reader = Reader { lines, renames, warnings };
        let mut any_whole = false;
        while reader.lines.peek().is_some() {
            if let Err(fault) = self.add_function(&mut reader, weight) {
                return unless_cut_short(fault, &reader.lines, any_whole, reader.warnings);
            }
            any_whole = true;
        }
        Ok(())
    }

    fn add_function(&mut self, reader: &mut Reader, weight: u64) -> Result<()> {
        let renames = reader.renames;
        let (name, total, head) = reader.lines.parse("`function:total_samples:head_samples`", header)?;
        let start = reader.lines.clone();
        let frames = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        let context = match frames {
            Some(frames) => context(frames, renames).ok_or_else(|| start.unexpected("`[caller:line @ callee]`"))?,
            None => vec![(renames.apply(name), Location::default())],
        };
        let mut samples = Samples { total, head, ..Samples::default() };
        let probes = reader.body(&mut samples, name, 1)?;
        let style = Style { contexts: frames.is_some(), probes };
        let known = *self.style.get_or_insert(style);
        if known.contexts == style.contexts && known.probes && !probes && reader.lines.peek().is_none() {
            // The checksum comes last, so it is the first to be cut off.
            reader.lines.next();
            bail!(reader.lines.unexpected("`!CFGChecksum`, as the other functions have"));
        }
        if known != style {
            let what = if known.contexts == style.contexts { "checksums" } else { "calling contexts" };
            bail!(start.error(format_args!("samples with {what} cannot be merged with samples without")));
        }
        self.functions.entry(context).or_default().add(samples, name, weight, reader.warnings);
        Ok(())
    }
}

impl<'a> Reader<'a, '_> {
    /// Reads the lines that are indented by `depth` or more. Returns whether they gave the function a checksum.
    fn body(&mut self, samples: &mut Samples, name: &str, depth: usize) -> Result<bool> {
        if depth > MAX_DEPTH {
            bail!(self.lines.error(format_args!("functions are inlined more than {MAX_DEPTH} deep")));
        }
        let mut has_checksum = false;
        let mut adder = Adder::new(1);
        while let Some(line) = self.next_at(depth) {
            let (key, value) = line.split_once(':').ok_or_else(|| self.lines.unexpected(BODY_FORM))?;
            let value = value.trim_start();
            let bad_number = |_| self.lines.unexpected("a number after the colon");
            if key == "!CFGChecksum" {
                samples.checksum = value.parse().map_err(bad_number)?;
                has_checksum = true;
            } else if key == "!Attributes" {
                samples.attributes = Some(value.parse().map_err(bad_number)?);
            } else if let (Some(location), Some(list)) = (location(key), value.strip_prefix("vtables ")) {
                let vtables = counted_names(list).ok_or_else(|| self.lines.unexpected("`vtables name:count…`"))?;
                let vtables = vtables.into_iter().map(|(vtable, count)| (self.renames.apply(vtable), count));
                add_counts(samples.vtables.entry(location).or_default(), vtables, &mut adder);
            } else if let (Some(location), Some((count, targets))) = (location(key), line_samples(value)) {
                let targets = targets.into_iter().map(|(target, count)| (self.renames.apply(target), count));
                samples.lines.entry(location).or_default().add(count, targets, &mut adder);
            } else if let (Some(location), Some((callee, total))) = (location(key), counted(value)) {
                let mut inlined = Samples { total, ..Samples::default() };
                self.body(&mut inlined, callee, depth + 1)?;
                let sum = samples.inlined.entry((location, self.renames.apply(callee))).or_default();
                sum.add(inlined, callee, 1, self.warnings);
            } else {
                bail!(self.lines.unexpected(BODY_FORM));
            }
        }
        if adder.saturated {
            self.warnings.saturated(name);
        }
        Ok(has_checksum)
    }

    fn next_at(&mut self, depth: usize) -> Option<&'a str> {
        let mut ahead = self.lines.clone();
        let line = ahead.next().filter(|_| ahead.indent() >= depth)?;
        self.lines = ahead;
        Some(line)
    }
}

fn header(line: &str) -> Option<(&str, u64, u64)> {
    let (rest, head) = counted(line)?;
    let (name, total) = counted(rest)?;
    Some((name, total, head))
}

/// `name:count`. The name may hold colons itself.
fn counted(text: &str) -> Option<(&str, u64)> {
    let (name, count) = text.rsplit_once(':')?;
    Some((name, count.parse().ok()?)).filter(|_| !name.is_empty())
}

fn location(text: &str) -> Option<Location> {
    let (line, discriminator) = text.split_once('.').unwrap_or((text, "0"));
    Some(Location { line: line.parse().ok()?, discriminator: discriminator.parse().ok()? })
}

/// `main:3 @ load:2.1 @ parse`.
fn context(text: &str, renames: &Renames) -> Option<Context> {
    let mut frames: Vec<_> = text.split(" @ ").collect();
    let function = frames.pop().filter(|name| !name.is_empty())?;
    let callers = frames.into_iter().map(|frame| {
        let (name, place) = frame.rsplit_once(':')?;
        Some((renames.apply(name), location(place)?))
    });
    callers.chain([Some((renames.apply(function), Location::default()))]).collect()
}

/// A count, and then call targets.
fn line_samples(text: &str) -> Option<(u64, Vec<(&str, u64)>)> {
    let (count, rest) = text.split_once(' ').unwrap_or((text, ""));
    Some((count.parse().ok()?, counted_names(rest)?))
}

/// A name may hold spaces, so only its `:count` ends it.
fn counted_names(rest: &str) -> Option<Vec<(&str, u64)>> {
    let mut targets = Vec::new();
    let (mut start, mut end) = (0, 0);
    for word in rest.split_inclusive(' ') {
        end += word.len();
        if counted(word.trim_end()).is_some() {
            targets.push(counted(rest[start..end].trim())?);
            start = end;
        }
    }
    (start == rest.len()).then_some(targets)
}
