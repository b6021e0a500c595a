//! Walks the lines of LLVM's text formats and of rules and lists, which all skip blank lines and `#` comments, and
//! words their errors.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Error, Result, anyhow};

/// The most characters of a line that an error quotes.
const QUOTED: usize = 200;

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

    /// A line ends in LF, CRLF or CR.
    fn take_line(&mut self) -> Option<&'a str> {
        let end = memchr::memchr2(b'\n', b'\r', self.rest.as_bytes());
        let (line, rest) = self.rest.split_at(end.or((!self.rest.is_empty()).then_some(self.rest.len()))?);
        self.rest = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default();
        self.number += 1;
        Some(line)
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let has_content = |line: &&str| !matches!(line.trim_start().as_bytes(), [] | [b'#', ..]);
        self.current = std::iter::from_fn(|| self.take_line()).find(has_content);
        self.current.map(str::trim)
    }
}
