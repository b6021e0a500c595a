//! Keeps text from being read as markup in GitHub's Markdown.

/// A sentence in which backticks come in pairs around code. Any other markup is escaped.
pub fn prose(text: &str) -> String {
    let pieces = Vec::from_iter(text.split('`'));
    let mut markdown = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        // A name may bring backticks of its own, so a pair may be incomplete, empty or right after another.
        let is_code = index % 2 == 1 && index + 1 < pieces.len() && !piece.is_empty() && !markdown.ends_with('`');
        if is_code {
            markdown.extend(["`", piece, "`"]);
            continue;
        }
        for character in piece.chars() {
            markdown.extend(r"\*_[]<>|~&#!$@+-=".contains(character).then_some('\\').into_iter().chain([character]));
        }
    }
    markdown
}

/// Any text as a code span in a table, where it is neither markup nor a mention of a user or an issue.
pub fn code_in_cell(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{padding}{}{padding}{fence}", text.replace('|', r"\|"))
}
