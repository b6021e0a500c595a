//! The two ways to print the counts.

#[inline(never)]
pub fn chart(words: &[(String, usize)]) -> String {
    let most = words.first().map_or(1, |&(_, count)| count);
    words.iter().map(|(word, count)| format!("{word:<12}{count:>4} {}\n", "#".repeat(count * 20 / most))).collect()
}

#[inline(never)]
pub fn json(words: &[(String, usize)]) -> String {
    // A word holds only letters and digits, so it needs no escapes.
    let members: Vec<_> = words.iter().map(|(word, count)| format!("\"{word}\": {count}")).collect();
    format!("{{{}}}\n", members.join(", "))
}
