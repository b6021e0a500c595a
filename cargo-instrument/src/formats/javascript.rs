//! Joins the JavaScript modules of `templates/` into one, for the wasm loader and the HTML report.
//!
//! The modules then share one scope, so their top-level names must differ. Each writes an `import` on one line, and
//! `export` at the start of a declaration.

/// The text of a file of `templates/`.
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("TEMPLATES_DIR"), "/", $path))
    };
}
pub(crate) use template;

pub struct Bundle<'a> {
    /// Each module after those that it imports.
    pub modules: &'a [&'a str],
    /// How many of the modules, counted from the first, export only to the others.
    pub internal: usize,
    /// What goes between two modules.
    pub separator: &'a str,
}

impl Bundle<'_> {
    /// The source of the joined module, with no line ending after its last line.
    pub fn source(&self) -> String {
        let inline = |(position, module): (usize, &&str)| {
            let lines = module.lines().filter(|line| !line.starts_with("import "));
            let lines =
                lines.map(|line| line.strip_prefix("export ").filter(|_| position < self.internal).unwrap_or(line));
            lines.collect::<Vec<_>>().join("\n")
        };
        self.modules.iter().enumerate().map(inline).collect::<Vec<_>>().join(self.separator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_and_internal_exports_are_removed() {
        let modules = ["export const a = 1;\n", "import { a } from \"./a.js\";\nexport const b = a;\n"];
        let bundle = Bundle { modules: &modules, internal: 1, separator: "\n" };
        assert_eq!(bundle.source(), "const a = 1;\nexport const b = a;");
    }
}
