//! Turns symbols into the names that people write. [`demangle`] is the one entry point for every language.

mod fortran;
pub mod generics;
pub mod legacy;
pub mod path;
pub mod polls;
mod v0;

use std::borrow::Cow;

use super::function::Address;
use std::fmt::Write;

/// Substitutions let a short symbol stand for a name of any length. A longer one than this stays mangled.
const NAME_LIMIT: usize = 1 << 16;

/// The readable name of a Rust, C++ or Fortran symbol, without hash or `.llvm.N`. Any other symbol is its own name.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_llvm_suffix(symbol);
    rust(symbol)
        .map(with_arrows)
        .or_else(|| itanium(symbol))
        .or_else(|| fortran::demangle(symbol))
        // A wasm name section may hold names that the linker or wasm-bindgen demangled, hashes included.
        .unwrap_or_else(|| with_arrows(without_crate_hashes(without_rust_hash(symbol))))
}

/// A name from a file, as text. The lossy conversion is slow even where it changes nothing.
pub fn from_bytes(name: &[u8]) -> Cow<'_, str> {
    str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed)
}

/// Whether it is `wasm-function[N]` or `sub_0xADDRESS`, which stand for a function without a name.
pub fn is_placeholder(symbol: &str) -> bool {
    symbol.starts_with("wasm-function[") || address_in(symbol).is_some()
}

/// The name of a native function that has no symbol.
pub fn for_address(address: Address) -> String {
    format!("sub_{address}")
}

/// The reverse of [`for_address`].
pub fn address_in(symbol: &str) -> Option<Address> {
    u64::from_str_radix(symbol.strip_prefix("sub_0x")?, 16).ok().map(Address)
}

/// The name that a split-off part's is made from: gcc's `f.cold`, LLVM's `f.eh` or `f.__part.N`, and BOLT's `f.warm` or
/// `f.cold.N`.
pub fn parent_of_part(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (stem, suffixes): (_, [&[u8]; 3]) = match name[..name.len() - digits].strip_suffix(b".") {
        Some(stem) if digits != 0 => (stem, [b".cold", b".warm", b".__part"]),
        _ => (name, [b".cold", b".warm", b".eh"]),
    };
    suffixes.iter().find_map(|suffix| stem.strip_suffix(*suffix))
}

/// Whether it names one instruction that a linker moved out of a function, to avoid an erratum of the Cortex-A53.
pub fn is_erratum_patch(symbol: &[u8]) -> bool {
    [&b"__CortexA53843419_"[..], b"e843419", b"__erratum_835769_veneer"].iter().any(|name| symbol.starts_with(name))
}

/// Legacy Rust mangling writes `-` as `.`, which leaves the `>` of a function type looking like a closing bracket.
fn with_arrows(name: String) -> String {
    if name.contains(") .> ") { name.replace(") .> ", ") -> ") } else { name }
}

/// Drops the `.llvm.N` that ThinLTO adds to a local symbol which it promotes, which a linker may have bracketed.
pub fn without_llvm_suffix(symbol: &str) -> &str {
    match symbol.rsplit_once('.').and_then(|(rest, number)| Some((rest.strip_suffix(".llvm")?, number))) {
        Some((name, number)) if number.trim_end_matches(')').bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            name.strip_suffix(" (").unwrap_or(name)
        }
        _ => symbol,
    }
}

/// Whether it ends as a legacy Rust symbol does, in a hash that stands for its generic arguments.
pub fn is_legacy_rust(symbol: &str) -> bool {
    let hash = symbol.strip_prefix("_ZN").and_then(|rest| rest.strip_suffix('E')?.as_bytes().last_chunk::<19>());
    hash.is_some_and(|hash| hash.starts_with(b"17h") && hash[3..].iter().all(u8::is_ascii_hexdigit))
}

/// Drops the `::h…` that ends a demangled legacy Rust name.
pub fn without_rust_hash(name: &str) -> &str {
    match name.rsplit_once("::h") {
        Some((path, hash)) if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => path,
        _ => name,
    }
}

/// Turns `game[646c1a41b1b84389]::step`, as a v0 symbol is demangled in full, into `game::step`.
pub fn without_crate_hashes(name: &str) -> String {
    // It has 64 bits, and no leading zeros.
    let is_hash = |text: &str| (8..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut parts = name.split('[');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(']').filter(|(hash, rest)| is_hash(hash) && rest.starts_with("::")) {
            Some((_, rest)) => plain += rest,
            None => plain.extend(["[", part]),
        }
    }
    plain
}

fn rust(symbol: &str) -> Option<String> {
    // rustc-demangle also takes prefixes without the underscore, which a C function's name could have.
    if !symbol.starts_with("_R") && !symbol.starts_with("_ZN") {
        return None;
    }
    let mut name = Bounded(String::with_capacity(symbol.len()));
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

fn itanium(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    // A symbol version, as in `_Z1fv@@LIB_1.0`, is no part of the mangling.
    let mangled = symbol.split('@').next()?;
    let mut name = Bounded(String::new());
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut name, &Default::default()).ok()?;
    Some(name.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > NAME_LIMIT { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Undoes the `\20` escapes with which Binaryen prints a name, as in emscripten's symbol maps.
pub fn unescape_binaryen(name: &str) -> Cow<'_, str> {
    let Some((first, escapes)) = name.split_once('\\') else { return name.into() };
    let mut bytes = first.as_bytes().to_vec();
    for part in escapes.split('\\') {
        match part.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend([b'\\'].into_iter().chain(part.bytes())),
        }
    }
    String::from_utf8(bytes).map_or(name.into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_language_demangles() {
        for (symbol, name) in [
            ("_ZN4game4step17h0123456789abcdefE", "game::step"),
            ("_ZN4game4step17h0123456789abcdefE.llvm.8812", "game::step"),
            ("_RNvNtCs1234_4game7physics4step", "game::physics::step"),
            ("_RINvCs1234_4game4stepfEB2_.llvm.77", "game::step::<f32>"),
            ("game::step::h0123456789abcdef", "game::step"),
            ("game::step::h0123456789abcdef (.llvm.8812)", "game::step"),
            (
                "_ZN55_$LT$fn$LP$u8$RP$$u20$.$GT$$u20$u8$u20$as$u20$g..Tr$GT$1f17h0123456789abcdefE",
                "<fn(u8) -> u8 as g::Tr>::f",
            ),
            ("<game[646c1a41b1b84389]::Body as core[91c167fa61fb823]::Show>::f", "<game::Body as core::Show>::f"),
            ("<[f32]>::len::<[u8; 4]>", "<[f32]>::len::<[u8; 4]>"),
            ("<fn() .> u8 as g::Tr>::f::h0123456789abcdef", "<fn() -> u8 as g::Tr>::f"),
            ("_ZN3geo4areaEii", "geo::area(int, int)"),
            ("_ZN3geo4areaEii@@GEO_1", "geo::area(int, int)"),
            ("_ZL6helperv.llvm.42", "helper()"),
            ("__grid_MOD_relax", "grid::relax"),
            ("_QMgridPrelax", "grid::relax"),
            ("helper.llvm.42", "helper"),
            ("helper.part.0", "helper.part.0"),
            ("Reset", "Reset"),
            ("i", "i"),
            ("_Znot a symbol", "_Znot a symbol"),
        ] {
            assert_eq!(demangle(symbol), name, "{symbol}");
        }
    }

    #[test]
    fn a_symbol_that_expands_without_bound_stays_mangled() {
        let mut symbol = "_Z1f1AIiiE".to_owned();
        for level in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars() {
            symbol += &format!("S_IS{level}_S{level}_E");
        }
        assert_eq!(demangle(&symbol), symbol);
    }

    #[test]
    fn binaryen_escapes_are_undone() {
        assert_eq!(unescape_binaryen(r"f\28int\2c\20char\29\x"), r"f(int, char)\x");
    }
}
