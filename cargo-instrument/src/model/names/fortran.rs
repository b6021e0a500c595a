//! The names of Fortran procedures, as gfortran and flang mangle them.

pub(super) fn demangle(symbol: &str) -> Option<String> {
    // An optimiser's suffix, such as `.constprop.0`, stays on the name.
    let (mangled, suffix) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    match mangled.strip_prefix("_Q") {
        Some(scopes) => Some(flang(scopes)? + suffix),
        None => gfortran(symbol),
    }
}

/// `__module_MOD_procedure`, where a submodule is `module.submodule`.
fn gfortran(symbol: &str) -> Option<String> {
    let (module, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    let folded = !module.bytes().any(|byte| byte.is_ascii_uppercase());
    (folded && !module.is_empty() && !procedure.is_empty())
        .then(|| format!("{}::{procedure}", module.replace('.', "::")))
}

/// Lower-case names, each after a tag: `M` module, `S` submodule, `F` host procedure, and last `P` procedure.
/// The main program is a host without a name.
fn flang(scopes: &str) -> Option<String> {
    let is_tag = |c: char| c.is_ascii_uppercase();
    let tags: String = scopes.matches(is_tag).collect();
    let known = tags.strip_suffix('P')?.chars().all(|tag| "MSF".contains(tag));
    let names: Vec<_> = scopes.split(is_tag).filter(|name| !name.is_empty()).collect();
    (known && scopes.starts_with(is_tag) && !scopes.ends_with(is_tag)).then(|| names.join("::"))
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn scopes_become_a_path() {
        for (symbol, name) in [
            ("__grid_MOD_relax.constprop.0", Some("grid::relax.constprop.0")),
            ("__grid.impl_MOD_relax", Some("grid::impl::relax")),
            ("_QMgridSimplPrelax", Some("grid::impl::relax")),
            ("_QMgridFrelaxPinner", Some("grid::relax::inner")),
            ("_QFPinner", Some("inner")),
            ("_QPsolve", Some("solve")),
            ("_QQmain", None),
            ("_QueueP", None),
        ] {
            assert_eq!(demangle(symbol).as_deref(), name, "{symbol}");
        }
    }
}
