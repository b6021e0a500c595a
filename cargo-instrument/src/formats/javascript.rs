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
/// of private members, `UPPER_CASE` constants and `camelCase` functions, so code that is added later cannot use those.
/// A regular expression in it must hold no quote, space or `//`.
pub fn compact(source: &str) -> String {
    let tokens = Vec::from_iter(tokens(source));
    let shortened = own_names(&tokens);
    let (mut out, mut gap) = (String::new(), None);
    for &token in &tokens {
        let next = token.chars().next().expect("no token is empty");
        if is_gap(token) {
            gap = Some(gap == Some(true) || next == '\n');
            continue;
        }
        if "})".contains(next) && out.ends_with(',') {
            out.pop();
        }
        let last = out.chars().next_back().unwrap_or(';');
        match gap.take() {
            Some(true) if !"{([,;>".contains(last) && !"})]?:.".contains(next) => out.push('\n'),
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

/// The names that nothing outside the source can tell from others.
fn own_names<'a>(tokens: &[&'a str]) -> IndexSet<&'a str> {
    let code = Vec::from_iter(tokens.iter().copied().filter(|token| !is_gap(token)));
    let (mut own, mut shared) = (IndexSet::new(), IndexSet::new());
    for (position, run) in code.windows(3).enumerate() {
        let &[before, word, after] = run else { continue };
        let is_constant = before == "const" && word.contains('_') && !word.contains(char::is_lowercase);
        let is_function = before == "function" && word.contains(char::is_uppercase);
        let is_exported = code[position.saturating_sub(2)..position].contains(&"export");
        let may_be_property = before == "." || ["{", ","].contains(&before) && [",", "}", ":"].contains(&after);
        if word.starts_with('#') || (is_constant || is_function) && !is_exported {
            own.insert(word);
        } else if may_be_property {
            shared.insert(word);
        }
    }
    // A template literal is one token, so the names in it must stay.
    let literals = Vec::from_iter(code.iter().filter(|token| token.starts_with('`')));
    own.retain(|word| !shared.contains(word) && !literals.iter().any(|literal| literal.contains(word)));
    own
}

fn is_gap(token: &str) -> bool {
    token.starts_with(char::is_whitespace) || token.starts_with("//") || token.starts_with("/*")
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
        assert_eq!(
            compact("function aB() {} function cD() {} f(aB, { cD, })"),
            "function $0(){}function cD(){}f($0,{cD})"
        );
        assert_eq!(compact(names), "const $0=1;const C_D=`${C_D}`;this.#$1=$0+env.E_F;");
    }
}
