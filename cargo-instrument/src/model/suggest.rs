//! Finds the spelling that was probably meant.

/// The known word nearest to `wrong`, if any is near enough to be a slip.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::osa_distance(&wrong, &word.to_lowercase()), word));
    let is_near = |&(distance, word): &(usize, &str)| {
        distance <= word.len().max(wrong.len()).div_ceil(3) || wrong.starts_with(word) || word.starts_with(&wrong)
    };
    scored.filter(is_near).min_by_key(|&(distance, _)| distance).map(|(_, word)| word)
}
