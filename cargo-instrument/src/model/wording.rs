//! Words for messages.

/// Such as `1 function` or `2 functions`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
