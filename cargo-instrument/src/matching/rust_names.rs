//! Puts legacy and v0 names of Rust functions into forms that they share, each form keeping less than the last.
//!
//! | Legacy | v0 |
//! |---|---|
//! | `game::Grid<T>::get` | `<game::Grid<u8>>::get` |
//! | `game::conv::<impl game::Show for u8>::show` | `<u8 as game::Show>::show` |
//! | `game::run::{{closure}}` | `game::run::<f32>::{closure#1}` |
//! | `core::iter::Iterator::nth` | `<game::Cells as core::iter::Iterator>::nth` |

use super::symbol_table::Mangling;
use crate::model::names::path::Impl;

/// The one function whose legacy name holds its type argument.
const DROP_GLUE: &str = "core::ptr::drop_in_place";

/// A name without the differences of notation.
pub struct Path {
    /// The type of the `impl` that the function is in, where the name sets it apart.
    owner: Option<String>,
    implemented: Option<String>,
    rest: String,
}

impl Path {
    pub fn new(name: &str) -> Self {
        let name = name.replace("{{vtable.shim}}", "::{shim:vtable}").replace("{{reify.shim}}", "::{shim:reify}");
        let name = without_ordinals(&name.replace("{{", "{").replace("}}", "}").replace(".>", "->"));
        let compact = |text: &str| text.replace("::<", "<").replace(", ", ",");
        match Impl::of(&name) {
            Some(Impl { for_type, of_trait, rest, .. }) => {
                let rest = compact(rest.trim_start_matches("::"));
                Self { owner: Some(compact(for_type)), implemented: of_trait.map(compact), rest }
            }
            None => Self { owner: None, implemented: None, rest: compact(&name) },
        }
    }

    /// Equal for both manglings of a function that is not generic.
    pub fn spelled(&self) -> String {
        match (&self.owner, &self.implemented) {
            (Some(owner), Some(implemented)) => format!("<{owner} as {implemented}>::{}", self.rest),
            (Some(owner), None) => format!("{owner}::{}", self.rest),
            (None, _) => self.rest.clone(),
        }
    }

    /// Equal for all instances of a generic function.
    pub fn generic(&self) -> String {
        let rest = match self.rest.strip_prefix(DROP_GLUE).and_then(|rest| rest.strip_prefix('<')) {
            Some(dropped) => format!("{DROP_GLUE} {}", without_arguments(dropped)),
            None => without_arguments(&self.rest),
        };
        let owner = self.owner.as_deref().map(constructor);
        Self { owner, implemented: self.implemented.as_deref().map(without_arguments), rest }.spelled()
    }

    /// `Trait::method`, which is all that a legacy name says of a default method or one of a blanket `impl`.
    pub fn member(&self, mangling: Mangling) -> Option<String> {
        let rest = without_arguments(&self.rest);
        match (&self.owner, &self.implemented) {
            (Some(owner), Some(implemented)) if mangling == Mangling::V0 || is_parameter(owner) => {
                Some(format!("{}::{rest}", without_arguments(implemented)))
            }
            (None, _) if mangling == Mangling::Legacy => Some(rest),
            _ => None,
        }
    }
}

/// Whether a legacy name belongs to one instance only. That of a closure's type lacks its function's arguments.
pub fn names_its_instance(name: &str) -> bool {
    name.starts_with(DROP_GLUE) && !name.contains('{')
}

/// Whether a legacy name is from a generic `impl`, as `game::Grid<T>::get` is.
pub fn has_type_parameter(name: &str) -> bool {
    name.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':')).any(is_parameter)
}

/// Whether a legacy name has the form `game::Show::show`, which a trait's own method has for every type.
pub fn may_be_default_method(name: &str) -> bool {
    !name.contains('<') && name.rsplit("::").nth(1).is_some_and(|owner| owner.starts_with(char::is_uppercase))
}

/// Any other type is written with its path.
fn is_parameter(r#type: &str) -> bool {
    r#type.starts_with(char::is_uppercase) && !r#type.contains(':')
}

/// The outermost part of a type: `&`, `[` or `alloc::vec::Vec`.
fn constructor(r#type: &str) -> String {
    let mark = ["&mut ", "&", "*const ", "*mut ", "[", "(", "fn("].into_iter().find(|mark| r#type.starts_with(mark));
    mark.map_or_else(|| without_arguments(r#type), str::to_owned)
}

/// Each character with its position and the number of angle brackets around it, its own included.
pub fn depths(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let mut depth = 0usize;
    text.char_indices().map(move |(position, character)| {
        depth += usize::from(character == '<');
        let around = depth;
        depth = depth.saturating_sub(usize::from(character == '>' && !text[..position].ends_with('-')));
        (position, character, around)
    })
}

fn without_arguments(text: &str) -> String {
    depths(text).filter(|&(_, _, depth)| depth == 0).map(|(_, character, _)| character).collect()
}

/// `{closure#2}` becomes `{closure}`.
fn without_ordinals(name: &str) -> String {
    name.split('#').map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit())).collect()
}

/// A v0 symbol without its crates' hashes, and without the back references that shift with their lengths. Beyond the
/// demangled name it keeps the position of an `impl` and the crate that holds the instance.
pub fn v0_skeleton(symbol: &str) -> String {
    let mut skeleton = String::new();
    let mut rest = symbol;
    while let Some(first) = rest.chars().next() {
        skeleton.push(first);
        let number = rest.find('_').filter(|_| rest.starts_with("Cs") || first == 'B');
        rest = &rest[number.map_or(first.len_utf8(), |end| end + 1)..];
    }
    skeleton
}
