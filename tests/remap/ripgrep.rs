//! Two builds of ripgrep that differ in its version alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol, SymbolKind};
use support::Run;

use crate::{Folder, Pairs, legacy, name};

fn builds() -> [PathBuf; 2] {
    ["15.2.0", "15.2.1"].map(|version| support::installed(&format!("ripgrep-versions/rg-{version}")))
}

fn symbols(path: impl AsRef<Path>) -> BTreeSet<String> {
    let bytes = std::fs::read(path).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    functions.map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

/// The share of the changed symbols that have a pair.
fn share(pairs: &Pairs, [old, new]: &[BTreeSet<String>; 2]) -> f64 {
    let changed: Vec<_> = old.difference(new).collect();
    assert!(changed.len() > 1000, "only {} symbols changed", changed.len());
    let paired =
        changed.iter().filter(|symbol| pairs.get(**symbol).is_some_and(|partner| new.contains(partner))).count();
    println!("{paired} of {} changed symbols are paired", changed.len());
    paired as f64 / changed.len() as f64
}

#[test]
fn v0_symbols_are_paired_and_none_wrongly() {
    let (folder, builds) = (Folder::with(&[]), builds());
    folder.tool("remap -o out.remap").args(&builds).succeeds();
    let pairs = crate::pairs(&folder.read("out.remap"));
    assert!(share(&pairs, &builds.each_ref().map(symbols)) >= 0.995);
    assert!(pairs.keys().filter(|old| old.contains("-cgu.")).count() > 1000, "locals lack their `unit;symbol` form");
    for (old, new) in &pairs {
        assert_eq!(name(old), name(new));
    }
    folder.write("empty.proftext", ":ir\n");
    folder.run("llvm-profdata-19 merge empty.proftext -r out.remap -o out.profdata").succeeds();
}

#[test]
fn legacy_instances_are_told_apart_by_their_code() {
    let share = share_under_legacy_symbols(legacy_name, false);
    assert!(share >= 0.78, "{share}");
}

/// Under such names any method in a vtable might be a merged instance, and is left ambiguous. So fewer are paired.
#[test]
fn no_pair_is_wrong_where_names_say_even_less() {
    let last_segment = |name: &str| {
        let name = legacy_name(name.split("::<").next().filter(|it| it.ends_with("drop_in_place")).unwrap_or(name));
        format!("rg::{}", name.rsplit("::").find(|segment| !segment.starts_with('{')).unwrap())
    };
    let share = share_under_legacy_symbols(last_segment, true);
    assert!(share >= 0.42, "{share}");
}

/// Gives the v0 builds legacy symbols, which hide the instance, and checks each pair against the v0 name. Unless
/// `rehash_all`, a symbol that did not change keeps its hash, as in real builds.
fn share_under_legacy_symbols(shorten: impl Fn(&str) -> String, rehash_all: bool) -> f64 {
    let (folder, builds) = (Folder::with(&[]), builds());
    let mut truth = BTreeMap::new();
    let mut hashes = BTreeMap::new();
    let hidden = [0, 1].map(|side| {
        let mut renames = String::new();
        for symbol in symbols(&builds[side]).into_iter().filter(|symbol| symbol.starts_with("_R")) {
            let (instance, suffix) = symbol.split_at(symbol.find(".llvm.").unwrap_or(symbol.len()));
            let next = (hashes.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let hash = *hashes.entry((instance.to_owned(), rehash_all.then_some(side))).or_insert(next);
            let disguise = legacy(&escape(&shorten(&name(&symbol))), hash) + suffix;
            renames += &format!("{symbol} {disguise}\n");
            truth.insert(disguise, name(&symbol));
        }
        folder.write("renames", renames);
        let output = format!("rg-{side}");
        folder.run("llvm-objcopy-19 --redefine-syms=renames").arg(&builds[side]).arg(&output).succeeds();
        symbols(folder.0.path().join(output))
    });
    let pairs = folder.remap("rg-0 rg-1");
    let instance = |symbol: &String| truth.get(symbol).cloned().unwrap_or_else(|| name(symbol));
    for (old, new) in pairs.iter().filter(|(old, _)| !old.contains(';')) {
        assert_eq!(instance(old), instance(new));
    }
    share(&pairs, &hidden)
}

/// A v0 name without what legacy mangling leaves out: generic arguments, other than drop glue's, and closure numbers.
fn legacy_name(name: &str) -> String {
    if name.starts_with("core::ptr::drop_in_place::<") {
        return name.replacen("::<", "<", 1);
    }
    let (mut plain, mut depth) = (String::new(), 0);
    for character in name.replace("->", "").chars() {
        match character {
            // The bracket of `<Type as Trait>` opens the name.
            '<' if plain.is_empty() => plain.push(character),
            '<' => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    if !plain.contains(" as ") {
        plain.retain(|character| !"<>".contains(character));
    }
    let segments = plain.split("::").filter(|segment| !segment.is_empty());
    Vec::from_iter(segments.map(|segment| if segment.starts_with('{') { "{{closure}}" } else { segment })).join("::")
}

/// A name as one segment of a legacy symbol.
fn escape(name: &str) -> String {
    let escaped = name.chars().map(|character| match character {
        ':' => ".".to_owned(),
        _ if character.is_ascii_alphanumeric() || character == '_' => character.to_string(),
        _ => format!("$u{:x}$", u32::from(character)),
    });
    let escaped: String = escaped.collect();
    if escaped.starts_with('$') { format!("_{escaped}") } else { escaped }
}
