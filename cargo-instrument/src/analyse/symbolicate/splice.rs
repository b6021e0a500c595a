//! Writes an input again with some of its bytes replaced.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use serde_json::value::RawValue;

pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    /// Replaces a JSON value by a string.
    pub fn string(range: Range<usize>, value: &str) -> Self {
        Self { range, text: quote(value) }
    }
}

/// An input and the edits to it, which do not overlap.
pub struct Splice<'a> {
    text: &'a [u8],
    edits: Vec<Edit>,
}

impl<'a> Splice<'a> {
    pub fn new(text: &'a [u8], mut edits: Vec<Edit>) -> Self {
        edits.sort_unstable_by_key(|edit| (edit.range.start, edit.range.end));
        Self { text, edits }
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut copied = 0;
        for edit in &self.edits {
            out.write_all(&self.text[copied..edit.range.start])?;
            out.write_all(edit.text.as_bytes())?;
            copied = edit.range.end;
        }
        out.write_all(&self.text[copied..])
    }
}

/// Where `value`, which was borrowed from `text`, lies in it.
pub fn span(text: &[u8], value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

/// The text of a JSON string, or `None` for another value or one with an unpaired surrogate.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    if json.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        json.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed)
    }
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string is always valid JSON")
}
