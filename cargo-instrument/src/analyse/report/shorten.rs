//! Shorter forms of a function's name, to fit a column.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::names::generics::{map_brackets, replace_arguments};
use crate::model::names::path::{outside_brackets, plain_forms};

/// Gives up the least telling parts of a name until it fits: what [`abridge`] drops, then the path, and last the
/// middle.
pub fn fit_name(name: &str, width: usize) -> String {
    let name = abridge(name, width);
    if name.width() <= width {
        return name;
    }
    without_outer_modules(&name, width).or_else(|| without_path(&name, width)).unwrap_or_else(|| fit(&name, width))
}

/// Drops, while a name is too wide, its parameters, generic arguments, return type and modules within `<Type as
/// Trait>`.
pub fn abridge(name: &str, width: usize) -> String {
    let without_arguments = |name: &str| replace_arguments(name, "<…>", 0);
    // Instances differ in their arguments and overloads in their parameters, so one of the two stays if it can.
    let steps: [&dyn Fn(&str) -> String; 5] = [
        &without_parameters,
        &|_| without_arguments(name),
        &without_parameters,
        &without_return_type,
        &without_inner_modules,
    ];
    steps.into_iter().fold(name.to_owned(), |name, step| if name.width() > width { step(&name) } else { name })
}

/// The last `count` parts of a path, or all of it.
pub fn last_parts(name: &str, count: usize) -> &str {
    separators(name).iter().rev().nth(count - 1).map_or(name, |&offset| &name[offset + "::".len()..])
}

/// The offsets of the `::` between a path's parts. Generic arguments and closures belong to the part before them.
fn separators(name: &str) -> Vec<usize> {
    let separates = |text: &[u8]| matches!(text, [b':', b':', next, ..] if !b"<{".contains(next));
    outside_brackets(name).filter(|&offset| separates(&name.as_bytes()[offset..])).collect()
}

/// Drops as few modules after the crate as make a path fit, and keeps its last two parts.
fn without_outer_modules(name: &str, width: usize) -> Option<String> {
    let [first, resumes @ .., _] = &separators(name)[..] else { return None };
    // No more parts than these could fit.
    let resumes = &resumes[resumes.len().saturating_sub(width)..];
    let mut shorter = resumes.iter().map(|&resume| format!("{}::…{}", &name[..*first], &name[resume..]));
    shorter.find(|name| name.width() <= width)
}

/// Keeps the last part whole, after as much of the type or module before it as fits.
fn without_path(name: &str, width: usize) -> Option<String> {
    let (two, last) = (last_parts(name, 2), last_parts(name, 1));
    let owner = two.strip_suffix(last)?.strip_suffix("::")?;
    let room = width.checked_sub(last.width() + "…::".width())?;
    Some(match room.checked_sub(owner.width()) {
        Some(2..) => format!("…::{two}"),
        _ if two.width() <= width => two.to_owned(),
        _ => format!("{}…::{last}", owner.chars().take_while(within(room)).collect::<String>()),
    })
}

/// Cuts the middle out of a text that is too wide. A name's end says the most, so it gets two thirds.
pub fn fit(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let head: String = text.chars().take_while(within(room / 3)).collect();
    let tail: Vec<char> = text.chars().rev().take_while(within(room - room / 3)).collect();
    head.chars().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Cuts words off the end of a text that is too wide, or letters if one word is.
pub fn fit_words(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let start: String = text.chars().take_while(within(width)).collect();
    start
        .rsplit_once(' ')
        .map_or_else(|| fit(text, width), |(words, _)| format!("{}…", words.trim_end_matches([',', ':'])))
}

/// A test that passes characters until they fill the room.
fn within(mut room: usize) -> impl FnMut(&char) -> bool {
    move |c| room.checked_sub(c.width().unwrap_or(0)).inspect(|&left| room = left).is_some()
}

fn without_parameters(name: &str) -> String {
    map_brackets(name, b'(', |result, bracketed| *result += if bracketed == "()" { "()" } else { "(…)" })
}

fn without_return_type(name: &str) -> String {
    plain_forms(name).into_iter().find(|form| name.ends_with(form.as_str())).unwrap_or_else(|| name.to_owned())
}

fn without_inner_modules(name: &str) -> String {
    map_brackets(name, b'<', |result, bracketed| {
        let mut parts = bracketed.split("::").peekable();
        while let Some(part) = parts.next() {
            let module = |c: char| c.is_alphanumeric() || c == '_';
            let kept = if parts.peek().is_some() { part.trim_end_matches(module) } else { part };
            *result += kept;
            if kept.len() == part.len() && parts.peek().is_some() {
                *result += "::";
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_telling_parts_go_first() {
        let name = "<alloc::vec::Vec<game::physics::Body> as core::ops::drop::Drop>::drop";
        assert_eq!(fit_name(name, 80), name);
        assert_eq!(fit_name(name, 60), "<alloc::vec::Vec<…> as core::ops::drop::Drop>::drop");
        assert_eq!(fit_name(name, 30), "<Vec<…> as Drop>::drop");
        assert_eq!(fit_name(name, 12), "<Vec<…::drop");
        assert_eq!(fit_name("regex::util::state::Builder::build", 30), "regex::…::Builder::build");
        assert_eq!(fit_name("regex::util::state::Builder::build", 18), "…::Builder::build");
        assert_eq!(fit_name("regex::util::state::Builder::build", 12), "Buil…::build");
        assert_eq!(fit_name("int shop::parse<int>(std::string const&)", 24), "int shop::parse<int>(…)");
        assert_eq!(fit_name("std::decay<geo::Vec>::type std::move<geo::Vec>(geo::Vec&)", 20), "std::move<…>(…)");
        assert_eq!(fit_name("geo::operator<<(std::ostream&, geo::Vec)", 20), "geo::operator<<(…)");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]
        #[test]
        fn any_name_fits(name in r"(operator|impl |::|[<>()\[\]{} é漢a-]){0,20}", width in 1..20_usize) {
            crate::model::names::generics::fold(&name);
            proptest::prop_assert!(fit_name(&name, width).width() <= width);
            proptest::prop_assert!(fit_words(&name, width).width() <= width);
        }
    }
}
