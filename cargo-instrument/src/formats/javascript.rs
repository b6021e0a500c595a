//! Joins the JavaScript modules of `templates/` into one, for the wasm loader and the HTML report.
//!
//! The modules then share one scope, so their top-level names must differ. Each writes an `import` on one line, and
//! `export` at the start of a declaration.

/// The text of a file of `templates/`.
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("TEMPLATES_DIR"), "/", $path))
    };
}
pub(crate) use template;

pub struct Bundle<'a> {
    /// Each module after those that it imports.
    pub modules: &'a [&'a str],
    /// How many of the modules, counted from the first, export only to the others.
    pub internal: usize,
    /// What goes between two modules.
    pub separator: &'a str,
}

impl Bundle<'_> {
    /// The source of the joined module, with no line ending after its last line.
    pub fn source(&self) -> String {
        let inline = |(position, module): (usize, &&str)| {
            let lines = module.lines().filter(|line| !line.starts_with("import "));
            let lines =
                lines.map(|line| line.strip_prefix("export ").filter(|_| position < self.internal).unwrap_or(line));
            lines.collect::<Vec<_>>().join("\n")
        };
        self.modules.iter().enumerate().map(inline).collect::<Vec<_>>().join(self.separator)
    }
}

/// Takes the comments and needless spaces out of a template, since visitors download it. Line breaks stay, but for
/// those beside a bracket or a separator. A regular expression in the source must hold no quote, space or `//`.
pub fn compact(mut source: &str) -> String {
    let is_word = |letter: char| letter.is_alphanumeric() || "_$#".contains(letter);
    let (mut out, mut gap) = (String::new(), None);
    while let Some(next) = source.chars().next() {
        let token;
        (token, source) = source.split_at(token_length(source, next));
        if next.is_whitespace() || token.starts_with("//") || token.starts_with("/*") {
            gap = Some(gap == Some(true) || next == '\n');
            continue;
        }
        let last = out.chars().next_back().unwrap_or(';');
        match gap.take() {
            Some(true) if !"{([,;".contains(last) && !"})]".contains(next) => out.push('\n'),
            Some(_) if is_word(last) && is_word(next) || last == next && "+-".contains(next) => out.push(' '),
            _ => {}
        }
        out.push_str(token);
    }
    out
}

/// The length of the comment or string that `source` starts with, or else of its `first` character.
fn token_length(source: &str, first: char) -> usize {
    let mut is_escaped = false;
    let closes = |letter: char| {
        let was_escaped = is_escaped;
        is_escaped = letter == '\\' && !was_escaped;
        letter == first && !was_escaped
    };
    let length = match source.as_bytes() {
        [b'/', b'/', ..] => source.find('\n'),
        [b'/', b'*', ..] => source.find("*/").map(|end| end + 2),
        [b'"' | b'\'' | b'`', ..] => source[1..].find(closes).map(|end| end + 2),
        _ => Some(first.len_utf8()),
    };
    length.unwrap_or(source.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_and_internal_exports_are_removed() {
        let modules = ["export const a = 1;\n", "import { a } from \"./a.js\";\nexport const b = a;\n"];
        let bundle = Bundle { modules: &modules, internal: 1, separator: "\n" };
        assert_eq!(bundle.source(), "const a = 1;\nexport const b = a;");
    }

    #[test]
    fn compacting_keeps_strings_and_what_parts_two_tokens() {
        let source = "// It's \"one.\nconst a = /** @type {T} */ (b - -1); // c\nif (a) {\n  f(\"// d\", `/* ${a} */`);\n}\ng()\n";
        assert_eq!(compact(source), "const a=(b- -1);if(a){f(\"// d\",`/* ${a} */`);}\ng()");
    }
}
