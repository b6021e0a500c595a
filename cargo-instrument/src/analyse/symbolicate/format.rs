//! Tells a profile from a log.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;

pub enum Format {
    Firefox,
    V8,
    /// Any text, with stack traces in it or not.
    Log,
}

const V8_KEYS: [&str; 3] = ["nodes", "head", "traceEvents"];
const FIREFOX_KEYS: [&str; 2] = ["threads", "processes"];

type Keys = HashMap<String, IgnoredAny>;

impl Format {
    /// Also checks the syntax of a JSON input.
    pub fn of(text: &[u8]) -> Result<Self> {
        if !opens_like_json(text) {
            return Ok(Self::Log);
        }
        Self::of_json(text).or_else(|error| if opens_with_a_record(text) { Ok(Self::Log) } else { Err(error) })
    }

    fn of_json(text: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "it is not valid JSON";
        if text.trim_ascii_start().starts_with(b"[") {
            return match serde_json::from_slice::<IgnoredAny>(text) {
                // The trace event format lets a writer leave the array open.
                Err(error) if !error.is_eof() => Err(error).context(DAMAGED),
                _ => Ok(Self::V8),
            };
        }
        let keys: Keys = serde_json::from_slice(text).context(DAMAGED)?;
        let has_any = |names: &[&str]| names.iter().any(|&name| keys.contains_key(name));
        if has_any(&V8_KEYS) {
            Ok(Self::V8)
        } else if has_any(&FIREFOX_KEYS) {
            Ok(Self::Firefox)
        } else {
            bail!("this JSON is not a Firefox profile, a V8 CPU profile or a Chrome trace")
        }
    }
}

/// Whether text that starts like this is a log, whatever follows.
pub fn starts_a_log(start: &[u8]) -> bool {
    !opens_like_json(start) || opens_with_a_record(start)
}

/// A log may open with a bracket too, as in `[error]`.
fn opens_like_json(text: &[u8]) -> bool {
    let mut tokens = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next()),
        (Some(b'{'), Some(b'"' | b'}') | None) | (Some(b'['), Some(b'{' | b']') | None)
    )
}

/// Whether the first line is a log's: neither a profile, nor the start of JSON that goes on below.
fn opens_with_a_record(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let Some(end) = memchr::memchr2(b'\n', b'\r', text) else { return false };
    let (line, has_more) = (&text[..end], !text[end..].trim_ascii().is_empty());
    match serde_json::from_slice::<IgnoredAny>(line) {
        Ok(_) => has_more || Format::of_json(line).is_err(),
        Err(error) => has_more && !error.is_eof(),
    }
}
