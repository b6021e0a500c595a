//! V8's CPU profiles and Chrome's traces. Both hold call frames, at many depths:
//! `{"functionName": "wasm-function[4]", "url": "wasm://wasm/00015dc2", "columnNumber": 2480}`.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::Resolver;
use super::frame::{Frame, Offset, Target, unnamed_index};
use super::splice::{Edit, unquote};
use crate::model::function::WasmIndex;

/// The oldest layout of a CPU profile nests twice for each frame of a stack.
const DEEPEST: usize = 100_000;

/// `text` is valid JSON, or the start of it.
pub fn rename(text: &[u8], resolver: &mut Resolver) -> Result<Vec<Edit>> {
    let (frames, sites) = call_frames(text)?;
    let names = resolver.resolve(&frames)?;
    Ok(sites.into_iter().zip(names).filter_map(|(site, named)| Some(Edit::string(site, &named?.name))).collect())
}

/// What has been seen of an object that is still open.
#[derive(Default)]
struct Object {
    /// Whether it is the `callFrame` of a profile's node. The frames of an event's stack count columns otherwise.
    of_node: bool,
    name: Range<usize>,
    url: Range<usize>,
    column: Option<i64>,
}

impl Object {
    fn frame<'a>(&self, text: &'a [u8]) -> Option<Frame<'a>> {
        let string = |range: &Range<usize>| unquote(str::from_utf8(&text[range.clone()]).ok()?);
        let name = string(&self.name)?;
        let url = string(&self.url).unwrap_or_default();
        // With DevTools open, V8 uses the text format's names. A JavaScript function can have such a name too.
        let text_format = || name.strip_prefix("$func").filter(|_| url.contains("wasm"))?.parse().ok().map(WasmIndex);
        let index = unnamed_index(&name).or_else(text_format)?;
        let offset = self.column.filter(|_| self.of_node).and_then(|column| Offset::new(column, Target::Start));
        Some(Frame { url, index, offset })
    }
}

/// Every wasm call frame, and where its name is.
fn call_frames(text: &[u8]) -> Result<(Vec<Frame<'_>>, Vec<Range<usize>>)> {
    let (mut frames, mut sites) = (Vec::new(), Vec::new());
    let mut open: Vec<Object> = Vec::new();
    // The key of the value that comes next, with its quotes.
    let mut key: &[u8] = b"";
    let mut at = 0;
    while let Some(distance) = memchr::memchr3(b'"', b'{', b'}', &text[at..]) {
        let start = at + distance;
        at = start + 1;
        match text[start] {
            b'{' => {
                ensure!(open.len() < DEEPEST, "objects nest over {DEEPEST} deep at byte {start}");
                open.push(Object { of_node: key == b"\"callFrame\"", ..Object::default() });
            }
            b'}' => {
                if let Some(object) = open.pop()
                    && let Some(frame) = object.frame(text)
                {
                    frames.push(frame);
                    sites.push(object.name);
                }
            }
            _ => {
                at = string_end(text, at);
                let Some(object) = open.last_mut() else { continue };
                if let [b':', value @ ..] = text[at..].trim_ascii_start() {
                    key = &text[start..at];
                    match (key, value.trim_ascii_start()) {
                        (b"\"columnNumber\"", number) => object.column = leading_number(number),
                        (_, [b'"' | b'{', ..]) => continue,
                        _ => {}
                    }
                } else if key == b"\"functionName\"" {
                    object.name = start..at;
                } else if key == b"\"url\"" {
                    object.url = start..at;
                }
            }
        }
        key = b"";
    }
    ensure!(open.is_empty(), "it is cut short in the middle of an event, at byte {}", text.len());
    Ok((frames, sites))
}

/// The place just past the quote that closes the string whose content starts at `at`.
fn string_end(text: &[u8], mut at: usize) -> usize {
    while let Some(distance) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + distance] == b'"' {
            return at + distance + 1;
        }
        at += distance + 2;
    }
    text.len()
}

fn leading_number(text: &[u8]) -> Option<i64> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    str::from_utf8(&text[..digits]).ok()?.parse().ok()
}
