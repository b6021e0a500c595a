//! What a `lines` profile says of the source, read as docs/profile-format.md describes it and checked with LLVM's
//! symboliser.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use crate::common::Folder;

/// A path and a line.
type Line = Option<(String, u64)>;

struct Section {
    bytes: std::vec::IntoIter<u8>,
    previous: BTreeMap<&'static str, u64>,
}

impl Section {
    fn of(profile: &[u8], tag: &[u8; 8]) -> Self {
        let word = |at: usize| u64::from_le_bytes(*profile[at..].first_chunk().unwrap()) as usize;
        assert_eq!(word(8), 2, "the version");
        let mut starts = std::iter::successors(Some(word(24)), |&at| Some(at + 16 + word(at + 8)));
        let at = starts.find(|&at| profile[at..].starts_with(tag)).unwrap();
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&profile[at + 16..][..word(at + 8)]).read_to_end(&mut bytes).unwrap();
        Self { bytes: bytes.into_iter(), previous: BTreeMap::new() }
    }

    fn number(&mut self) -> u64 {
        let byte = self.bytes.next().unwrap();
        u64::from(byte & 0x7f) | if byte < 0x80 { 0 } else { self.number() << 7 }
    }

    fn flags<const N: usize>(&mut self) -> [bool; N] {
        let bits = self.number();
        std::array::from_fn(|bit| bits & 1 << bit != 0)
    }

    fn text(&mut self) -> String {
        let length = self.number() as usize;
        String::from_utf8(self.bytes.by_ref().take(length).collect()).unwrap()
    }

    fn delta(&mut self, name: &'static str) -> u64 {
        let (number, value) = (self.number(), self.previous.entry(name).or_default());
        *value = if number % 2 == 0 { *value + number / 2 } else { *value - number.div_ceil(2) };
        *value
    }

    fn line(&mut self, is_present: bool, files: &[String]) -> Line {
        is_present.then(|| (files[self.delta("file") as usize].clone(), self.delta("line")))
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self, &[T]) -> T) -> Vec<T> {
        self.previous.clear();
        let mut items = Vec::new();
        for _ in 0..self.number() {
            items.push(read(self, &items));
        }
        items
    }
}

/// The address of each span, and its line followed by those of the calls that it is inlined through.
fn spans(profile: &[u8]) -> Vec<(u64, Vec<Line>)> {
    let mut source = Section::of(profile, b"source\0\0");
    let _root = source.text();
    let files = source.list(|source, _| {
        let ([has_hash], path) = (source.flags(), source.text());
        has_hash.then(|| source.number());
        path
    });
    source.list(|source, _| {
        let ([has_line, has_label], _name) = (source.flags(), source.text());
        (source.line(has_line, &files), has_label.then(|| source.text()))
    });
    source.list(|source, _| (source.delta("function"), source.text(), source.text()));
    let copies = source.list(|source, earlier: &[Vec<Line>]| {
        let [has_entry, _, is_inlined, has_line] = source.flags();
        let _ = (source.delta("instance"), source.delta("host"), has_entry.then(|| source.delta("address")));
        if !is_inlined {
            return Vec::new();
        }
        let (caller, _discriminator) = (earlier.len() - source.number() as usize, source.number());
        [&[source.line(has_line, &files)], &earlier[caller][..]].concat()
    });
    let spans = source.list(|source, _| {
        let [has_line, _, has_discriminator] = source.flags();
        let (copy, address, size) = (source.delta("copy"), source.delta("address"), source.number());
        source.previous.insert("address", address + size);
        let line = source.line(has_line, &files);
        has_discriminator.then(|| source.number());
        (address, [&[line], &copies[copy as usize][..]].concat())
    });
    assert_eq!(source.bytes.len(), 0);
    spans
}

/// Compares every `step`th span of the profile in `runs`, and returns how many of those were inlined.
fn compare_with_llvm(folder: &Folder, program: &str, step: usize) -> usize {
    let profile = folder.files("runs").pop_first().unwrap().1;
    let spans: Vec<_> = spans(&profile).into_iter().step_by(step).collect();
    folder.write("addresses", spans.iter().map(|(address, _)| format!("{address:#x}\n")).collect::<String>());
    let answers = folder.sh(&format!("llvm-symbolizer-19 --output-style=JSON --obj='{program}' < addresses")).stdout;
    assert_eq!(answers.lines().count(), spans.len());
    let file_name = |path: &str| path.rsplit('/').next().unwrap().to_owned();
    for ((address, ours), answer) in spans.iter().zip(answers.lines()) {
        let answer: Value = serde_json::from_str(answer).unwrap();
        let theirs = answer["Symbol"].as_array().unwrap().iter().map(|frame| {
            let line = frame["Line"].as_u64().filter(|&line| line != 0)?;
            Some((file_name(frame["FileName"].as_str()?), line))
        });
        let ours = ours.iter().map(|line| line.as_ref().map(|(path, line)| (file_name(path), *line)));
        assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "at {address:#x} in {program}");
    }
    spans.iter().filter(|(_, lines)| lines.len() > 1).count()
}

#[test]
fn spans_of_cpp_have_the_lines_and_calls_that_llvm_finds() {
    let folder = Folder::new();
    folder.write(
        "sorted.cpp",
        "#include <algorithm>\n#include <map>\n#include <string>\n#include <vector>
         int main(int count, char **words) {
             std::vector<std::string> all(words, words + count);
             std::sort(all.begin(), all.end(), [](auto &one, auto &other) { return one.size() < other.size(); });
             std::map<std::string, int> seen;
             for (auto &word : all) seen[word]++;
             return seen.empty();
         }",
    );
    for compiler in ["g++", "clang++-19"] {
        folder.sh(&format!("{compiler} -g -O2 sorted.cpp -o sorted; $TOOL rewrite sorted --probe lines -o out"));
        folder.sh("rm -rf runs; INSTRUMENT_PROFILE_DIR=runs ./out");
        assert!(compare_with_llvm(&folder, "sorted", 1) > 300, "{compiler}");
    }
}

#[test]
fn spans_of_ripgrep_have_the_lines_and_calls_that_llvm_finds() {
    let (folder, ripgrep) = (Folder::new(), support::installed("ripgrep/target/release/rg"));
    let ripgrep = ripgrep.to_str().unwrap();
    folder.sh(&format!("$TOOL rewrite '{ripgrep}' --probe lines --functions 'grep_*' -o out"));
    folder.sh("INSTRUMENT_PROFILE_DIR=runs ./out --version");
    assert!(compare_with_llvm(&folder, ripgrep, 61) > 400);
}
