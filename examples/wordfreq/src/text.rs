//! What counts as a word.

/// The word in lower case, without punctuation.
#[inline(never)]
pub fn normalise(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether the word says nothing about the text.
#[inline(never)]
pub fn is_filler(word: &str) -> bool {
    ["", "a", "and", "are", "in", "is", "of", "that", "the", "to"].contains(&word)
}

#[test]
fn case_and_punctuation_make_no_new_word() {
    assert_eq!(normalise("Build,"), normalise("build"));
}
