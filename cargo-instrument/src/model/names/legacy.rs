//! Gives a function with a v0 Rust symbol the names that it would have under legacy mangling.

use super::path::{self, Impl};
use super::v0::{Start, defining_crate, module, start};

/// [`path::plain_forms`], such that a pattern takes the same functions under both manglings.
pub fn plain_forms(symbol: &str, name: &str) -> Vec<String> {
    let legacy = legacy_name(symbol, name);
    let mut forms = path::plain_forms(legacy.as_deref().unwrap_or(name));
    forms.extend(legacy.filter(|legacy| legacy != name));
    if name.contains('#') && (name.contains("{closure#") || name.contains("{shim:")) {
        let marked = [name].into_iter().chain(forms.iter().map(String::as_str)).map(with_legacy_marks);
        forms.extend(Vec::from_iter(marked));
    }
    forms
}

/// The name as legacy mangling lays it out, if that differs. Generic arguments stay, as their parameters are unknown.
pub fn legacy_name(symbol: &str, name: &str) -> Option<String> {
    let start = start(symbol.strip_prefix("_R")?)?;
    let Some(Impl { module: None, for_type, of_trait, rest }) = Impl::of(name) else {
        return name.strip_prefix("core::ptr::drop_in_place::").map(|it| format!("core::ptr::drop_in_place{it}"));
    };
    let of_trait_alone = || Some([&path::without_arguments(of_trait?), rest].concat());
    let Start::Impl(parent) = start else { return of_trait_alone() };
    let plain_type = path::without_arguments(path::pointee(for_type));
    let is_standard = |path: &str| path.split_once("::").is_none_or(|(root, _)| path::is_standard_crate(root));
    // The standard library cannot name another crate's type, so its `impl` is one for any type.
    if defining_crate(symbol).is_some_and(path::is_standard_crate) && !is_standard(&plain_type) {
        return of_trait_alone();
    }
    // Legacy mangling names the module of an `impl` unless its type or its trait is defined there too.
    let is_home = |module: &str| {
        let mut owners = [plain_type].into_iter().chain(of_trait.map(path::without_arguments));
        owners.any(|owner| owner.rsplit_once("::").is_some_and(|(home, _)| home == module))
    };
    match (module(parent).filter(|module| !is_home(module)), of_trait) {
        (Some(module), Some(of_trait)) => Some(format!("{module}::<impl {of_trait} for {for_type}>{rest}")),
        (Some(module), None) => Some(format!("{module}::<impl {for_type}>{rest}")),
        (None, Some(_)) => None,
        (None, None) => (!for_type.starts_with("dyn ")).then(|| [for_type, rest].concat()),
    }
}

/// Turns `::{closure#1}` into `::{{closure}}`, and `::{shim:vtable#0}` into `{{vtable.shim}}`.
fn with_legacy_marks(name: &str) -> String {
    let mut parts = name.split("::{");
    let mut marked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let mark = part.split_once('}').and_then(|(mark, rest)| Some((mark.split_once('#')?.0, rest)));
        match mark.map(|(mark, rest)| (mark.strip_prefix("shim:").ok_or(mark), rest)) {
            Some((Ok(shim), rest)) => marked.extend(["{{", shim, ".shim}}", rest]),
            Some((Err(mark), rest)) => marked.extend(["::{{", mark, "}}", rest]),
            None => marked.extend(["::{", part]),
        }
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::names::demangle;

    #[test]
    fn a_function_is_known_by_its_legacy_names_too() {
        let cases: [(&str, &[&str]); 4] = [
            (
                "_RNvMNtC4game7physicsNtC4game4Body4step",
                &["game::physics::step", "game::Body::step", "game::physics::<impl game::Body>::step"],
            ),
            ("_RNvMC4gameNtC4game4Body4mass", &["game::Body::mass"]),
            ("_RNvYNtC4game4BodyNtC4core4Show5print", &["core::Show::print"]),
            ("_RNCNvC4game4main0", &["game::main::{{closure}}"]),
        ];
        for (symbol, forms) in cases {
            assert_eq!(plain_forms(symbol, &demangle(symbol)), forms);
        }
    }
}
