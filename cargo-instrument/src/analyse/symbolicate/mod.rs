//! Puts names on the `wasm-function[N]` frames of profiles and stack traces.
//!
//! Each format's module finds the frames, has the [`Resolver`] name them, and answers with edits to the input's bytes.
//! No format is parsed into a tree and printed again, so whatever is not a frame is kept as it was written.

mod code;
mod firefox;
mod fit;
mod frame;
mod input;
mod lines;
mod resolver;
mod splice;
mod symbols;
mod trace;
mod v8;

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;

pub use self::input::unpack;
pub use self::resolver::{Options, Resolver};
use self::splice::Splice;
pub use self::symbols::Symbols;

/// Finds the edits that name the frames in `text`, whatever its format.
pub fn symbolicate<'a>(text: &'a [u8], resolver: &mut Resolver) -> Result<Splice<'a>> {
    let edits = match Format::of(text)? {
        Format::Firefox => firefox::rename(text, resolver)?,
        Format::V8 => v8::rename(text, resolver)?,
        Format::StackTrace => trace::rename(text, resolver)?,
    };
    Ok(Splice::new(text, edits))
}

enum Format {
    Firefox,
    V8,
    StackTrace,
}

impl Format {
    /// Also checks the syntax of a JSON input.
    fn of(text: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "it is not valid JSON";
        let mut tokens = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        // A log that holds a stack trace may open with a bracket too, as in `[error]`.
        match (tokens.next(), tokens.next()) {
            (Some(b'{'), Some(b'"' | b'}')) => {
                let keys: HashMap<String, IgnoredAny> = serde_json::from_slice(text).context(DAMAGED)?;
                let has_any = |names: &[&str]| names.iter().any(|&name| keys.contains_key(name));
                if has_any(&["nodes", "head", "traceEvents"]) {
                    Ok(Self::V8)
                } else if has_any(&["threads", "processes"]) {
                    Ok(Self::Firefox)
                } else {
                    bail!("this JSON is not a Firefox profile, a V8 CPU profile or a Chrome trace")
                }
            }
            (Some(b'['), Some(b'{' | b']')) => match serde_json::from_slice::<IgnoredAny>(text) {
                // The trace event format lets a writer leave the array open.
                Err(error) if !error.is_eof() => Err(error).context(DAMAGED),
                _ => Ok(Self::V8),
            },
            _ => Ok(Self::StackTrace),
        }
    }
}
