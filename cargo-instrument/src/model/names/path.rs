//! Takes a demangled name apart: the plain paths by which people know a function, and the crate that it belongs to.

use std::cell::LazyCell;

/// The crates whose functions are nobody's own code.
const STANDARD_CRATES: [&str; 4] = ["core", "alloc", "std", "__rustc"];

/// The shorter ways to write a demangled name.
///
/// A Rust method is known under its type and its trait, and without generic arguments: `<a::B<T> as c::D>::f` gives
/// `a::B::f` and `c::D::f`. A C++ function is known without return type, parameters and template arguments.
/// A copy that the optimiser specialised is known by the original's name.
pub fn plain_forms(full_name: &str) -> Vec<String> {
    let name = without_copy_suffix(full_name);
    let mut forms = Vec::new();
    if memchr::memchr3(b'<', b'(', b'[', name.as_bytes()).is_none() {
        return Vec::from_iter((name != full_name).then(|| name.to_owned()));
    }
    if let Some(implementation) = Impl::of(name) {
        let method = without_arguments(implementation.rest);
        if let Some(module) = implementation.module {
            forms.push(format!("{module}{method}"));
        }
        for owner in [Some(implementation.for_type), implementation.of_trait].into_iter().flatten() {
            let owner = without_arguments(pointee(owner));
            let first_bound = if owner.contains('+') { owner.split(" + ").next() } else { None };
            forms.push([first_bound.unwrap_or(&owner), &method].concat());
        }
    } else if let Some(parameters) = parameters_start(name) {
        let start = name_start(&name[..parameters]);
        let qualified = &name[start..parameters];
        forms.extend([name[start..].to_owned(), qualified.to_owned(), without_arguments(qualified)]);
        if qualified.contains("[abi:") {
            forms.push(without_abi_tags(&name[start..]));
        }
    } else {
        forms.push(without_arguments(name));
    }
    forms.dedup();
    forms.retain(|form| form != full_name);
    forms
}

/// Drops suffixes such as `.constprop.0`, `.123` and ` [clone .isra.0]`.
fn without_copy_suffix(name: &str) -> &str {
    let mut name = if name.ends_with(']') { name.split(" [clone .").next().unwrap_or(name) } else { name };
    while let Some((rest, number)) = name.rsplit_once('.')
        && !number.is_empty()
        && number.bytes().all(|byte| byte.is_ascii_digit())
    {
        let kinds = [".constprop", ".isra", ".part", ".lto_priv", ".specialized", ".__uniq"];
        name = kinds.iter().find_map(|kind| rest.strip_suffix(kind)).unwrap_or(rest);
    }
    name
}

/// The crates or top namespaces that a function may be said to belong to, the likeliest first.
pub fn roots<'a>(symbol: &'a str, name: &'a str, forms: &'a [String]) -> impl Iterator<Item = &'a str> {
    let paths = forms.iter().map(String::as_str).chain(forms.is_empty().then_some(name));
    // An `impl`'s type may be a single word, as `f32` and `T` are, and that is no crate.
    let whole_type = LazyCell::new(|| Some(without_arguments(pointee(Impl::of(name)?.for_type))));
    let named = paths.filter_map(move |path| {
        let path = if path.starts_with('(') { path.trim_start_matches("(anonymous namespace)::") } else { path };
        let (root, rest) = path.split_at(path.find(|c: char| !c.is_alphanumeric() && c != '_')?);
        (!root.is_empty() && rest.starts_with("::") && whole_type.as_deref() != Some(root)).then_some(root)
    });
    super::v0::defining_crate(symbol).into_iter().chain(named)
}

/// The one of the [`roots`] that a function belongs to. A standard crate counts only if no other is in its name.
pub fn root<'a>(symbol: &'a str, name: &'a str, forms: &'a [String]) -> Option<&'a str> {
    let mut roots = roots(symbol, name, forms);
    let first = roots.next()?;
    std::iter::once(first).chain(roots).find(|root| !is_standard_crate(root)).or(Some(first))
}

pub fn is_standard_crate(root: &str) -> bool {
    STANDARD_CRATES.contains(&root)
}

/// `<Type as Trait>::rest`, `<Type>::rest`, `module::<impl Trait for Type>::rest` or `module::<impl Type>::rest`.
pub struct Impl<'a> {
    pub module: Option<&'a str>,
    pub for_type: &'a str,
    pub of_trait: Option<&'a str>,
    pub rest: &'a str,
}

impl<'a> Impl<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        let open = name.find('<')?;
        let module = if open == 0 { None } else { Some(name[..open].strip_suffix("::")?) };
        let close = open + outermost_brackets(&name[open..]).nth(1)?;
        let (inside, rest) = (&name[open + 1..close], &name[close + 1..]);
        let split = |text: &'a str, word: &str| {
            let offset =
                outside_brackets(text).find(|&offset| text.as_bytes()[offset..].starts_with(word.as_bytes()))?;
            Some((&text[..offset], &text[offset + word.len()..]))
        };
        let (for_type, of_trait) = if module.is_some() {
            let inside = inside.strip_prefix("impl ")?;
            split(inside, " for ").map_or((inside, None), |(of_trait, for_type)| (for_type, Some(of_trait)))
        } else {
            split(inside, " as ").map_or((inside, None), |(for_type, of_trait)| (for_type, Some(of_trait)))
        };
        Some(Self { module, for_type, of_trait, rest })
    }
}

/// The type behind any references, pointers and `dyn`.
pub fn pointee(mut name: &str) -> &str {
    while let Some(rest) = ["&", "mut ", "*const ", "*mut ", "dyn "].iter().find_map(|word| name.strip_prefix(word)) {
        name = rest;
    }
    name
}

/// The offsets of the bytes that no bracket encloses. The outermost brackets themselves are among them.
pub fn outside_brackets(text: &str) -> impl Iterator<Item = usize> {
    walk::<true>(text.as_bytes())
}

/// Those of [`outside_brackets`] that are brackets, which are quicker to find.
pub fn outermost_brackets(text: &str) -> impl Iterator<Item = usize> {
    walk::<false>(text.as_bytes())
}

fn walk<const EVERY_BYTE: bool>(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let (mut next, mut depth, mut operator_end) = (0, 0_usize, 0);
    std::iter::from_fn(move || {
        loop {
            if depth != 0 || !EVERY_BYTE {
                next += bytes[next..].iter().position(|&byte| IS_BRACKET[usize::from(byte)])?;
            }
            let (offset, before, byte) = (next, depth, *bytes.get(next)?);
            if IS_BRACKET[usize::from(byte)] && bytes[..offset].ends_with(b"operator") {
                operator_end = offset + sign_length(&bytes[offset..]);
            }
            match byte {
                _ if offset < operator_end => {}
                b'<' | b'(' | b'[' | b'{' => depth += 1,
                b'>' if bytes[..offset].ends_with(b"-") => {}
                b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            next += 1;
            if before == 0 || depth == 0 {
                return Some(offset);
            }
        }
    })
}

const IS_BRACKET: [bool; 256] = {
    let (mut table, mut bytes) = ([false; 256], b"<([{>)]}".as_slice());
    while let [byte, rest @ ..] = bytes {
        (table[*byte as usize], bytes) = (true, rest);
    }
    table
};

/// The length of a C++ operator's sign at the start of `text`, if its brackets would not pair up.
fn sign_length(text: &[u8]) -> usize {
    let signs = ["<=>", "<<", ">>", "()", "[]", "<", ">"];
    signs.iter().find(|sign| text.starts_with(sign.as_bytes())).map_or(0, |sign| sign.len())
}

/// Where a C++ function's own parameter list opens.
fn parameters_start(name: &str) -> Option<usize> {
    let is_list = |&offset: &usize| name.as_bytes()[offset] == b'(' && !name[..offset].ends_with("operator");
    outermost_brackets(name).filter(is_list).last().filter(|&offset| offset > 0)
}

/// Where the name starts after the return type that a C++ function template's name opens with.
fn name_start(head: &str) -> usize {
    let operator = outside_brackets(head).find(|&offset| head.as_bytes()[offset..].starts_with(b"operator"));
    let head = &head[..operator.unwrap_or(head.len())];
    // A space after `)` belongs to the qualifiers of the function that encloses a lambda.
    let ends_type = |&offset: &usize| head.as_bytes()[offset] == b' ' && !head[offset..].starts_with(" const::");
    outside_brackets(head).filter(ends_type).last().map_or(0, |space| space + 1)
}

/// Drops `<…>`, `::<…>` and `[abi:…]` after any part of a path.
pub fn without_arguments(path: &str) -> String {
    if memchr::memchr2(b'<', b'[', path.as_bytes()).is_none() {
        return path.to_owned();
    }
    let mut plain = String::with_capacity(path.len().min(128));
    let mut kept_from = 0;
    let mut offsets = outermost_brackets(path);
    while let Some(offset) = offsets.next() {
        let is_sign = || path[..offset].trim_end_matches('<').ends_with("operator");
        if offset > 0 && path.as_bytes()[offset] == b'<' && !is_sign() {
            let kept = &path[kept_from..offset];
            plain += kept.strip_suffix("::").unwrap_or(kept).trim_end();
            kept_from = offsets.next().map_or(path.len(), |close| close + 1);
        }
    }
    plain += &path[kept_from..];
    if plain.contains('[') && plain.contains("[abi:") { without_abi_tags(&plain) } else { plain }
}

fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_plain_forms() {
        let cases: &[(&str, &[&str])] = &[
            ("game::step::{{closure}}", &[]),
            ("game::step::<[u8; 4]>", &["game::step"]),
            ("game::Body<T>::mass", &["game::Body::mass"]),
            ("<game::Body<fn() -> u8>>::mass", &["game::Body::mass"]),
            ("<&mut game::Body as core::fmt::Debug>::fmt", &["game::Body::fmt", "core::fmt::Debug::fmt"]),
            ("<f32 as game::Unit<u8>>::f::{closure#0}", &["f32::f::{closure#0}", "game::Unit::f::{closure#0}"]),
            ("game::io::<impl a::Read for b::File>::read", &["game::io::read", "b::File::read", "a::Read::read"]),
            ("core::ptr::drop_in_place<(game::Body,u8)>", &["core::ptr::drop_in_place"]),
            ("geo::Vec::length() const", &["geo::Vec::length"]),
            ("unsigned int geo::max<int>(int)", &["geo::max<int>(int)", "geo::max<int>", "geo::max"]),
            ("geo::Vec::operator()(int)", &["geo::Vec::operator()"]),
            ("geo::operator<<(std::ostream&, geo::Vec)", &["geo::operator<<"]),
            ("geo::Vec::operator unsigned int() const", &["geo::Vec::operator unsigned int"]),
            (
                "(anonymous namespace)::f(int) [clone .isra.0]",
                &["(anonymous namespace)::f(int)", "(anonymous namespace)::f"],
            ),
            ("grid::relax.part.0.constprop.1", &["grid::relax"]),
            ("geo::name[abi:cxx11](int)", &["geo::name[abi:cxx11]", "geo::name", "geo::name(int)"]),
        ];
        for (name, forms) in cases {
            assert_eq!(plain_forms(name), *forms, "{name}");
        }
    }

    #[test]
    fn roots_are_crates_and_namespaces() {
        let cases: &[(&str, &[&str])] = &[
            ("main", &[]),
            ("<T as game::Unit>::f", &["game"]),
            ("<game::Body as core::fmt::Debug>::fmt", &["game", "core"]),
            ("std::string geo::name<int>(int)", &["geo"]),
            ("area(geo::Vec)", &[]),
        ];
        for (name, expected) in cases {
            let forms = plain_forms(name);
            let mut roots: Vec<_> = roots("", name, &forms).collect();
            roots.dedup();
            assert_eq!(roots, *expected, "{name}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]
        #[test]
        fn any_text_can_be_taken_apart(name in r"(operator|impl | as | for |::|\[abi:|[<>()\[\]{} é&a-]){0,12}") {
            let forms = plain_forms(&name);
            // Taking a name apart only ever leaves things out.
            for part in forms.iter().map(String::as_str).chain(roots("", &name, &forms)) {
                let mut rest = name.chars();
                proptest::prop_assert!(part.chars().all(|wanted| rest.any(|found| found == wanted)), "{part}");
            }
            proptest::prop_assert!(!forms.contains(&name));
        }

        #[test]
        fn a_method_is_known_under_its_type_and_its_trait(
            [owner, implemented] in proptest::array::uniform2("[a-c]{1,3}(::[A-C][a-c]?){1,2}"),
            [of_owner, of_trait] in proptest::array::uniform2(r"(<(u8|\[u8; 4\]|fn\(\) -> u8|x::Y<\(u8, u8\)>)>)?"),
            pointer in r"(&|&mut |\*const )?",
        ) {
            let name = format!("<{pointer}{owner}{of_owner} as {implemented}{of_trait}>::run");
            let mut expected = vec![format!("{owner}::run"), format!("{implemented}::run")];
            expected.dedup();
            let forms = plain_forms(&name);
            proptest::prop_assert_eq!(&forms, &expected);
            proptest::prop_assert_eq!(root("", &name, &forms), owner.split("::").next());
        }
    }
}
