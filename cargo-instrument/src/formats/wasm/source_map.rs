//! Source maps (ECMA-426) of wasm modules. The module counts as one line, whose columns are offsets in the file.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

/// A map takes about five bytes for each instruction that it describes.
const MAX_SIZE: usize = 1 << 30;
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/// A digit holds five bits of a number, and this one if more digits follow.
const CONTINUES: u64 = 32;

pub struct SourceMap {
    text: String,
    /// The path or URL of each source file.
    pub sources: Vec<String>,
    /// In order of offset.
    pub mappings: Vec<Mapping>,
}

/// Says where the code from `offset` up to the next mapping came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub offset: u64,
    pub origin: Option<Origin>,
}

/// Every number counts from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub source: u32,
    pub line: u32,
    column: u32,
    name: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    source_root: Option<String>,
    sources: Vec<Option<String>>,
    #[serde(borrow)]
    mappings: &'a RawValue,
}

impl SourceMap {
    pub fn parse(text: String) -> Result<Self> {
        ensure!(text.len() <= MAX_SIZE, "it is larger than 1 GiB, the limit");
        let fields: Fields = serde_json::from_str(&text).context("it is not a source map")?;
        let encoded: String = serde_json::from_str(fields.mappings.get()).context("its `mappings` is not a string")?;
        let mappings = decode(&encoded, fields.sources.len())?;
        let root = fields.source_root.filter(|root| !root.is_empty());
        let root = root.map_or_else(String::new, |root| format!("{}/", root.trim_end_matches('/')));
        let sources = fields.sources.into_iter().map(|path| format!("{root}{}", path.unwrap_or_default())).collect();
        Ok(Self { text, sources, mappings })
    }

    /// The map's text with each offset changed by `moved`. A mapping that it gives no offset is left out.
    pub fn relocate(&self, moved: impl Fn(u64) -> Option<u64>) -> Result<String> {
        let old = serde_json::from_str::<Fields>(&self.text)?.mappings.get();
        let start = old.as_ptr().addr() - self.text.as_ptr().addr();
        let mappings = self.mappings.iter().filter_map(|old| Some(Mapping { offset: moved(old.offset)?, ..*old }));
        Ok(format!("{}\"{}\"{}", &self.text[..start], encode(mappings), &self.text[start + old.len()..]))
    }
}

/// Each field of a segment is stored as its difference from the last such field.
fn decode(encoded: &str, sources: usize) -> Result<Vec<Mapping>> {
    let encoded = encoded.trim_end_matches(';');
    ensure!(!encoded.contains(';'), "it describes several lines, so it is not the source map of a wasm module");
    let mut last = [0u32; 5];
    let mut mappings = Vec::new();
    for (number, segment) in (1u64..).zip(encoded.split(',').filter(|segment| !segment.is_empty())) {
        let mut read = || {
            let (mut digits, mut count) = (segment.bytes(), 0);
            while digits.len() > 0 {
                let field = last.get_mut(count)?;
                *field = u32::try_from(i64::from(*field) + read_number(&mut digits)?).ok()?;
                count += 1;
            }
            let [offset, source, line, column, name] = last;
            let origin = match count {
                1 => None,
                4 | 5 if (source as usize) < sources => {
                    Some(Origin { source, line, column, name: (count == 5).then_some(name) })
                }
                _ => return None,
            };
            Some(Mapping { offset: offset.into(), origin })
        };
        let Some(mapping) = read() else { bail!("segment {number} of its `mappings` is damaged") };
        mappings.push(mapping);
    }
    mappings.sort_by_key(|mapping| mapping.offset);
    Ok(mappings)
}

/// Reads a base64 VLQ, whose lowest bit is its sign.
fn read_number(digits: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut bits = 0;
    for shift in (0..35).step_by(5) {
        let digit = memchr::memchr(digits.next()?, DIGITS)? as u64;
        bits |= (digit % CONTINUES) << shift;
        if digit < CONTINUES {
            let size = (bits >> 1).cast_signed();
            return Some(if bits & 1 == 0 { size } else { -size });
        }
    }
    None
}

fn encode(mappings: impl Iterator<Item = Mapping>) -> String {
    let (mut text, mut last) = (String::new(), [0i64; 5]);
    for Mapping { offset, origin } in mappings {
        if !text.is_empty() {
            text.push(',');
        }
        let origin = origin.iter().flat_map(|it| [it.source, it.line, it.column].into_iter().chain(it.name));
        for (field, last) in std::iter::once(offset.cast_signed()).chain(origin.map(i64::from)).zip(&mut last) {
            let difference = field - std::mem::replace(last, field);
            let mut bits = difference.unsigned_abs() << 1 | u64::from(difference < 0);
            while bits >= CONTINUES {
                text.push(DIGITS[(bits % CONTINUES + CONTINUES) as usize].into());
                bits /= CONTINUES;
            }
            text.push(DIGITS[bits as usize].into());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(mappings: &str) -> Result<SourceMap> {
        SourceMap::parse(format!(r#"{{"sourceRoot": "src", "sources": ["a.c"], "mappings": "{mappings}", "x": 1}}"#))
    }

    #[test]
    fn moving_offsets_changes_nothing_else() {
        let map = parse("gBAEC,E,EADAA").unwrap();
        let lines = map.mappings.iter().map(|it| (it.offset, it.origin.map(|origin| origin.line)));
        assert_eq!(Vec::from_iter(lines), [(16, Some(2)), (18, None), (20, Some(1))]);
        assert_eq!(map.sources, ["src/a.c"]);
        assert_eq!(map.relocate(Some).unwrap(), map.text);
        assert_eq!(map.relocate(|offset| Some(offset * 2)).unwrap(), map.text.replace("gBAEC,E,E", "gCAEC,I,I"));
    }

    #[test]
    fn damaged_mappings_are_refused() {
        for mappings in ["AA", "ACAA", "D", "g", "A;A", "!", "AAAAAA", "gggggggggA"] {
            assert!(parse(mappings).is_err(), "{mappings}");
        }
    }
}
