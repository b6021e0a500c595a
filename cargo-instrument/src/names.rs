//! Turns symbols into the names that people write.

/// The readable name of a Rust, C++ or Fortran symbol, without hash or `.llvm.N`. Any other symbol is its own name.
pub fn demangle(symbol: &str) -> String {
    rustc_demangle::try_demangle(symbol).map_or_else(|_| symbol.to_owned(), |name| format!("{name:#}"))
}
