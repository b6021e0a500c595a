//! Counts words.

use std::collections::BTreeMap;

use crate::text;

#[derive(Default)]
pub struct Tally(BTreeMap<String, usize>);

impl Tally {
    #[inline(never)]
    pub fn add_text(&mut self, text: &str) {
        for word in text.split_whitespace().map(text::normalise) {
            if !text::is_filler(&word) {
                self.add_word(word);
            }
        }
    }

    #[inline(never)]
    fn add_word(&mut self, word: String) {
        *self.0.entry(word).or_default() += 1;
    }

    /// The most frequent words, in alphabetical order where they tie.
    #[inline(never)]
    pub fn top(self, limit: usize) -> Vec<(String, usize)> {
        let mut words: Vec<_> = self.0.into_iter().collect();
        words.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        words.truncate(limit);
        words
    }
}

#[test]
fn the_most_frequent_word_comes_first() {
    let mut tally = Tally::default();
    tally.add_text("the cat saw the other cat");
    assert_eq!(tally.top(1), [("cat".to_owned(), 2)]);
}
