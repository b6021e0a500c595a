//! Splits text into lines. [`Lines`] walks LLVM's text formats, rules and lists, which all skip blank lines and `#`
//! comments, and words their errors.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Error, Result, anyhow};

/// The most characters of a line that an error quotes.
const QUOTED: usize = 200;

/// Splits text into lines, each with its ending: LF, CRLF or CR. The last may have none.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || take_line(&mut text))
}

fn take_line<'a>(text: &mut &'a str) -> Option<&'a str> {
    let end = match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
        Some(at) if text[at..].starts_with("\r\n") => at + 2,
        Some(at) => at + 1,
        None => text.len(),
    };
    let line;
    (line, *text) = text.split_at(end);
    (!line.is_empty()).then_some(line)
}

/// Yields each line that has content, without the spaces around it.
#[derive(Clone)]
pub struct Lines<'a> {
    path: &'a Path,
    rest: &'a str,
    number: usize,
    current: Option<&'a str>,
    ends_in_line_break: bool,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str, path: &'a Path) -> Self {
        Self { path, rest: text, number: 0, current: None, ends_in_line_break: text.ends_with(['\n', '\r']) }
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// The next line, as `parse` reads it. `form` says what was expected if it cannot.
    pub fn parse<T>(&mut self, form: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.next().and_then(parse).ok_or_else(|| self.unexpected(form))
    }

    /// The number of spaces before the current line.
    pub fn indent(&self) -> usize {
        self.current.map_or(0, |line| line.len() - line.trim_start().len())
    }

    /// Whether a fault at the current line may be only that the file is cut short.
    pub fn is_at_cut(&self) -> bool {
        self.current.is_none() || (!self.ends_in_line_break && self.rest.is_empty())
    }

    /// `file:line` of the current line.
    pub fn place(&self) -> String {
        format!("{}:{}", self.path.display(), self.number)
    }

    pub fn error(&self, message: impl Display) -> Error {
        anyhow!("{}: {message}", self.place())
    }

    pub fn unexpected(&self, form: &str) -> Error {
        match self.current {
            Some(line) => self.error(format_args!("expected {form}, found `{:.QUOTED$}`", line.trim())),
            None => self.error(format_args!("expected {form}, but the file ends here")),
        }
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let has_content = |line: &&str| !matches!(line.trim_start().as_bytes(), [] | [b'#', ..]);
        self.current = std::iter::from_fn(|| take_line(&mut self.rest)).inspect(|_| self.number += 1).find(has_content);
        self.current.map(str::trim)
    }
}
