//! Lets a page show the times of one real run. trycmd gets a copy of the page with its wildcard in their place.

use std::collections::HashMap;

use regex::Regex;

/// In the output of each command that shows a time, replaces the times, the percentages, thread ids, and the padding that
/// depends on their widths. Every line stays one line.
pub fn mask(page: &str) -> String {
    let output = Regex::new(r"(?m)^(\$ .*\n)((?:[^$`\n].*\n|\n)*)").unwrap();
    let time = r"\b[0-9.]+ ?(?:ns|µs|ms|s)\b";
    let has_time = Regex::new(time).unwrap();
    let varying = Regex::new(&format!(r"(?m)(?: *{time}| *[0-9.]+%| thread [0-9]+|^ +|  +)+")).unwrap();
    let masked = output.replace_all(page, |found: &regex::Captures| match &found[2] {
        printed if has_time.is_match(printed) => format!("{}{}", &found[1], varying.replace_all(printed, "[..]")),
        _ => found[0].to_owned(),
    });
    masked.into_owned()
}

/// Puts the page's own lines back wherever `TRYCMD=overwrite` kept their masked forms.
pub fn unmask(updated: &str, masked: &str, page: &str) -> String {
    let originals: HashMap<_, _> = masked.split_inclusive('\n').zip(page.split_inclusive('\n')).collect();
    updated.split_inclusive('\n').map(|line| *originals.get(line).unwrap_or(&line)).collect()
}
