//! Joins the JavaScript modules of `templates/` into one, for the wasm loader and the HTML report.
//!
//! The modules then share one scope, so their top-level names must differ. Each writes an `import` on one line, and
//! `export` at the start of a declaration.

use indexmap::IndexSet;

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

/// Makes a template small, since visitors download it: takes out comments and needless spaces, and shortens the names
/// of private members and of `UPPER_CASE` constants. A regular expression in it must hold no quote, space or `//`.
pub fn compact(source: &str) -> String {
    let tokens = Vec::from_iter(tokens(source));
    let is_constant = |word: &str| word.contains('_') && !word.contains(char::is_lowercase);
    // A template literal is one token, so the names in it must stay.
    let is_in_literal = |word: &str| tokens.iter().any(|token| token.starts_with('`') && token.contains(word));
    let declared = tokens.windows(3).filter(|run| run[0] == "const" && is_constant(run[2])).map(|run| run[2]);
    let private = tokens.iter().copied().filter(|token| token.starts_with('#'));
    let mut shortened: IndexSet<&str> = declared.chain(private).collect();
    shortened.retain(|word| !is_in_literal(word));

    let (mut out, mut gap) = (String::new(), None);
    for &token in &tokens {
        let next = token.chars().next().expect("no token is empty");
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
        match shortened.get_index_of(token) {
            Some(number) => out += &format!("{}${number}", if next == '#' { "#" } else { "" }),
            None => out += token,
        }
    }
    out
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || "_$#".contains(letter)
}

fn tokens(mut source: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let token;
        (token, source) = source.split_at(token_length(source, source.chars().next()?));
        Some(token)
    })
}

/// The length of the comment, string or word that `source` starts with, or else of its `first` character.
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
        _ if is_word(first) => source.find(|letter| !is_word(letter)),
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
        let names = "const A_B = 1; const C_D = `${C_D}`; this.#long = A_B + env.E_F;";
        assert_eq!(compact(names), "const $0=1;const C_D=`${C_D}`;this.#$1=$0+env.E_F;");
    }
}
