//! What a v0 Rust symbol says beyond its demangled name.
//!
//! The grammar is at <https://doc.rust-lang.org/rustc/symbol-mangling/v0.html#symbol-path>.

/// The item that a symbol's path starts from.
pub(super) enum Start<'a> {
    /// The rest opens with its name.
    Crate(&'a str),
    /// The rest opens with the path of the module that the `impl` is in.
    Impl(&'a str),
    /// A trait, for its default methods.
    Trait,
}

pub(super) fn start(mut path: &str) -> Option<Start<'_>> {
    loop {
        let (tag, rest) = path.split_at_checked(1)?;
        path = match tag {
            "I" => rest,
            "N" => rest.get(1..)?,
            "M" | "X" => return Some(Start::Impl(after_disambiguator(rest)?)),
            "Y" => return Some(Start::Trait),
            "C" => return Some(Start::Crate(rest)),
            _ => return None,
        };
    }
}

fn after_disambiguator(text: &str) -> Option<&str> {
    if text.starts_with('s') { Some(text.split_once('_')?.1) } else { Some(text) }
}

/// The identifier that the text opens with, and what follows it.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let text = after_disambiguator(text)?;
    let (length, name) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    name.strip_prefix('_').unwrap_or(name).split_at_checked(length.parse().ok()?)
}

/// The crate that defines the function. For an `impl`, the demangled name leaves it out.
pub fn defining_crate(symbol: &str) -> Option<&str> {
    let mut path = symbol.strip_prefix("_R")?;
    loop {
        path = match start(path)? {
            Start::Crate(rest) => return Some(identifier(rest)?.0),
            Start::Impl(parent) => parent,
            Start::Trait => return None,
        };
    }
}

/// The path that the text opens with, if it is made of plain names.
pub(super) fn module(mut text: &str) -> Option<String> {
    let mut nested = 0;
    while let Some(rest) = text.strip_prefix('N') {
        (text, nested) = (rest.get(1..)?, nested + 1);
    }
    text = text.strip_prefix('C')?;
    let mut segments = Vec::new();
    for _ in 0..=nested {
        let segment;
        (segment, text) = identifier(text)?;
        segments.push(segment);
    }
    Some(segments.join("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_gives_the_crate_of_an_impl() {
        assert_eq!(defining_crate("_RNvXs0_NtCs1234_4game4convfNtB5_5Trait1f"), Some("game"));
        assert_eq!(defining_crate("_RNvYfNtCs1234_4game5Trait1f"), None);
    }
}
