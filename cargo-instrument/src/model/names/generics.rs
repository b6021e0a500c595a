//! Takes the generic arguments out of a demangled name.

use super::path::{outermost_brackets, plain_forms};

/// The name that all instances of a generic function or template share. C++ overloads stay apart.
pub fn fold(name: &str) -> String {
    let has_parameters = outermost_brackets(name).any(|offset| name.as_bytes()[offset] == b'(');
    if !has_parameters {
        return replace_arguments(name, "", 0);
    }
    // A template's return type and parameters differ between its instances too.
    let is_template = replace_arguments(name, "", 0) != name;
    is_template.then(|| plain_forms(name).pop()).flatten().unwrap_or_else(|| name.to_owned())
}

/// Rewrites what each outermost pair of brackets that opens with `open` encloses, brackets included.
/// `replace` also gets the text so far.
pub fn map_brackets(name: &str, open: u8, mut replace: impl FnMut(&mut String, &str)) -> String {
    let mut result = String::new();
    let mut copied = 0;
    let mut offsets = outermost_brackets(name);
    while let Some(offset) = offsets.next() {
        if name.as_bytes()[offset] == open && !name[..offset].trim_end_matches(char::from(open)).ends_with("operator") {
            let Some(close) = offsets.next() else { break };
            result += &name[copied..offset];
            replace(&mut result, &name[offset..=close]);
            copied = close + 1;
        }
    }
    result + &name[copied..]
}

/// Puts `replacement` in the place of each list of arguments. `depth` is 0 for a whole name.
pub fn replace_arguments(name: &str, replacement: &str, depth: usize) -> String {
    map_brackets(name, b'<', |result, bracketed| {
        // `<Type as Trait>` and `<impl Type>` say which function it is, rather than which instance.
        if depth < 8 && (result.is_empty() || bracketed.starts_with("<impl ")) {
            *result += &format!("<{}>", replace_arguments(&bracketed[1..bracketed.len() - 1], replacement, depth + 1));
        } else {
            result.truncate(result.trim_end_matches("::").len());
            *result += replacement;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_fold_and_other_functions_stay_apart() {
        for (name, folded) in [
            ("game::step::<[u8; 4]>", "game::step"),
            ("<game::Body<f32> as core::fmt::Debug>::fmt", "<game::Body as core::fmt::Debug>::fmt"),
            ("<game::Body<fn() -> u8>>::mass::{closure#0}", "<game::Body>::mass::{closure#0}"),
            ("io::<impl a::Read<u8> for b::File<T>>::read", "io::<impl a::Read for b::File>::read"),
            ("int geo::max<int>(int, int)", "geo::max"),
            ("geo::area(std::vector<int>)", "geo::area(std::vector<int>)"),
            ("geo::operator<<(std::ostream&, geo::Vec)", "geo::operator<<(std::ostream&, geo::Vec)"),
        ] {
            assert_eq!(fold(name), folded);
        }
    }
}
