//! Stack traces, anywhere in a text. A frame keeps its engine's form, so that other tools still read it:
//!
//! ```text
//! at NAME (URL:wasm-function[5]:0x9f4)     V8
//! NAME@URL:wasm-function[5]:0x9f4          Firefox
//! <?>.wasm-function[5]@[wasm code]         Safari
//! ```

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use anyhow::Result;
use serde::de::IgnoredAny;

use super::frame::{Frame, Offset, Target, UNNAMED, split_unnamed};
use super::resolver::{Named, Resolver};
use super::splice::{Edit, quote};

/// Ranges count from the start of the frame's line, or from the end of the frame before it on that line.
struct Site<'a> {
    /// Where `line` starts in the input.
    start: usize,
    line: &'a str,
    engine: Engine,
    /// The whole frame, with any name that it has already.
    frame: Range<usize>,
    /// The part of the frame that says where it is.
    place: Range<usize>,
    newline: &'static str,
    /// Whether the frame is inside a string of a JSON record.
    in_json: bool,
}

#[derive(Clone, Copy)]
enum Engine {
    V8,
    Firefox,
    Safari,
}

pub fn rename(text: &[u8], resolver: &mut Resolver) -> Result<Vec<Edit>> {
    let (frames, sites): (Vec<_>, Vec<_>) = frames(text).into_iter().unzip();
    if frames.is_empty() && !text.is_empty() {
        return Ok(Vec::new());
    }
    let names = resolver.resolve(&frames)?;
    Ok(sites.iter().zip(names).filter_map(|(site, named)| Some(site.edit(&*named?))).collect())
}

fn frames(text: &[u8]) -> Vec<(Frame<'_>, Site<'_>)> {
    let crlf = memchr::memchr(b'\n', text).is_some_and(|end| text[..end].ends_with(b"\r"));
    let newline = if crlf { "\r\n" } else { "\n" };
    let mut found = Vec::new();
    // A log may hold bytes that are not UTF-8. No frame does.
    for chunk in text.utf8_chunks() {
        for (mut line, in_json) in chunk.valid().split(['\n', '\r']).flat_map(stack_lines) {
            let newline = if in_json { r"\n" } else { newline };
            while let Some(mark) = line.find(UNNAMED) {
                let start = line.as_ptr().addr() - text.as_ptr().addr();
                let parsed = parse(line, mark).map(|(frame, engine, range, place)| {
                    (frame, Site { start, line, engine, frame: range, place, newline, in_json })
                });
                line = &line[parsed.as_ref().map_or(mark + UNNAMED.len(), |(_, site)| site.frame.end)..];
                found.extend(parsed);
            }
        }
    }
    found
}

/// The line itself, or for a JSON record the lines within its strings. The flag says which.
fn stack_lines(line: &str) -> impl Iterator<Item = (&str, bool)> {
    let is_json = line.contains(UNNAMED)
        && line.find("{\"").is_some_and(|start| serde_json::from_str::<IgnoredAny>(&line[start..]).is_ok());
    let within = is_json.then(|| line.split('"').flat_map(|text| text.split(r"\n")).map(|line| (line, true)));
    within.into_iter().flatten().chain((!is_json).then_some((line, false)))
}

/// Reads the frame around the `wasm-function[` at `mark`, giving the ranges of [`Site`].
fn parse(line: &str, mark: usize) -> Option<(Frame<'_>, Engine, Range<usize>, Range<usize>)> {
    // `wasm-function[4294967295]` is the longest there is, and the bound keeps a hostile line from being rescanned.
    line.as_bytes()[mark..].iter().take(UNNAMED.len() + 11).find(|&&byte| byte == b']')?;
    let (index, rest) = split_unnamed(&line[mark..])?;
    let (offset, rest) = split_offset(rest);
    let (before, end) = (&line[..mark], line.len() - rest.len());
    let frame = |url: usize| {
        let url = Cow::Borrowed(before[url..].strip_suffix(':').unwrap_or_default());
        Frame { url, index, offset }
    };

    if rest.starts_with('@') {
        return Some((frame(mark), Engine::Safari, word_start(before)..end, end..end));
    }
    if let Some(start) = after_at(before) {
        let bracket = before[start..].rfind(" (").filter(|_| rest.starts_with(')'));
        let (url, frame_end) = bracket.map_or((start, end), |bracket| (start + bracket + 2, end + 1));
        return Some((frame(url), Engine::V8, start..frame_end, url..end));
    }
    let sign = firefox_sign(before)?;
    // Firefox marks the frame below an `await` as in `async*NAME@URL`.
    let word = word_start(&before[..sign]);
    let start = before[word..sign].rfind('*').map_or(word, |star| word + star + 1);
    Some((frame(sign + 1), Engine::Firefox, start..end, sign + 1..end))
}

/// Splits off `:0x9f4`. The decimal number that V8 wrote until 2019 is no file offset.
fn split_offset(text: &str) -> (Option<Offset>, &str) {
    let Some(number) = text.strip_prefix(':') else { return (None, text) };
    let Some(hex) = number.strip_prefix("0x") else {
        return (None, number.trim_start_matches(|c: char| c.is_ascii_digit()));
    };
    let rest = hex.trim_start_matches(|c: char| c.is_ascii_hexdigit());
    let bytes = i64::from_str_radix(&hex[..hex.len() - rest.len()], 16).ok();
    (bytes.and_then(|bytes| Offset::new(bytes, Target::Instruction)), rest)
}

/// The place after V8's `at `, and after `async ` if that follows.
fn after_at(before: &str) -> Option<usize> {
    // A function may be called `at` too, and then its place follows.
    let opens = |at: usize| !before[..at].ends_with(char::is_alphanumeric) && !before[at..].starts_with("at (");
    let start = before.rmatch_indices("at ").find(|&(at, _)| opens(at))?.0 + "at ".len();
    let rest = &before[start..];
    let is_firefox = !rest.contains(" (") && firefox_sign(rest).is_some();
    (!is_firefox).then(|| before.len() - rest.strip_prefix("async ").unwrap_or(rest).len())
}

fn word_start(text: &str) -> usize {
    text.trim_end_matches(|c: char| !c.is_whitespace()).len()
}

/// The `@` before a URL. One within a URL, as in `https://host/@scope/package`, has no scheme after it.
fn firefox_sign(text: &str) -> Option<usize> {
    let has_scheme = |url: &str| url.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '-').starts_with(':');
    text.match_indices('@').map(|(sign, _)| sign).find(|&sign| has_scheme(&text[sign + 1..]))
}

impl Site<'_> {
    fn edit(&self, named: &Named) -> Edit {
        let mut frame = self.frame.clone();
        // A name that Firefox took from the module may hold spaces, and so reach further back than one word.
        if let Engine::Firefox = self.engine
            && let Some(front) = self.line[..self.place.start - 1].strip_suffix(&*named.symbol)
        {
            frame.start = frame.start.min(word_start(front));
        }
        let mut text = String::new();
        for inlined in &named.source.inlined {
            self.write(&mut text, &inlined.name, "inlined", inlined.line.as_deref());
            text.extend([self.newline, &self.line[..frame.start]]);
        }
        self.write(&mut text, &named.name, &self.line[self.place.clone()], named.source.line.as_deref());
        Edit { range: self.start + frame.start..self.start + frame.end, text }
    }

    fn write(&self, text: &mut String, name: &str, place: &str, line: Option<&str>) {
        let escaped = |text: &str| {
            let quoted = quote(text);
            if self.in_json { quoted[1..quoted.len() - 1].to_owned() } else { text.to_owned() }
        };
        let name = escaped(name);
        let _ = match self.engine {
            Engine::V8 => write!(text, "{name} ({place})"),
            Engine::Firefox => write!(text, "{name}@{place}"),
            Engine::Safari => write!(text, "{name}"),
        };
        if let Some(line) = line {
            text.extend([" [", &escaped(line), "]"]);
        }
    }
}
