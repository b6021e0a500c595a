//! Reads a crate's source, and works out which of its files name which others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// A module's path from the crate's root.
pub type Module = Vec<String>;

pub struct Sources {
    pub files: BTreeMap<Module, File>,
}

#[derive(Default)]
pub struct File {
    /// Every path that its code names, outside its unit tests. A macro's ends in `!`.
    pub paths: Vec<Vec<String>>,
    /// What it passes on with `pub use`, by name.
    passed_on: BTreeMap<String, Vec<String>>,
}

impl Sources {
    pub fn read(root: &Path) -> Self {
        let entries = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
        let files = entries.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).map(|path| {
            let stem = path.strip_prefix(root).unwrap().with_extension("");
            let mut module: Module = stem.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
            module.pop_if(|last| last == "mod" || last == "lib");
            let mut file = File::default();
            let parsed = syn::parse_file(&std::fs::read_to_string(&path).unwrap());
            file.visit_file(&parsed.unwrap_or_else(|error| panic!("{}: {error}", path.display())));
            (module, file)
        });
        Self { files: files.filter(|(module, _)| module.last().is_none_or(|name| name != "tests")).collect() }
    }

    /// Each pair of a file and another that defines something that it names.
    pub fn imports(&self) -> BTreeSet<(Module, Module)> {
        let named = self.files.iter().flat_map(|(module, file)| file.paths.iter().map(move |path| (module, path)));
        let pairs = named.filter_map(|(module, path)| Some((module.clone(), self.definer(module, path)?)));
        pairs.filter(|(from, to)| from != to).collect()
    }

    /// The file that defines what `path` means in `from`, if it is this crate's.
    fn definer(&self, from: &Module, path: &[String]) -> Option<Module> {
        let mut module = from.clone();
        for (position, name) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.files.contains_key(&child) && path.len() > 1 => module = child,
                _ if position == 0 => return None,
                _ => match self.files[&module].passed_on.get(name) {
                    Some(origin) => return self.definer(&module, origin),
                    None => break,
                },
            }
        }
        Some(module)
    }
}

impl<'ast> Visit<'ast> for File {
    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        for path in leaves(&item.tree) {
            if !matches!(item.vis, syn::Visibility::Inherited) {
                self.passed_on.insert(path.last().unwrap().clone(), path.clone());
            }
            self.paths.push(path);
        }
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_visibility(&mut self, _: &'ast syn::Visibility) {}

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.paths.push(vec![format!("{}!", call.path.segments.last().unwrap().ident)]);
        let arguments =
            call.parse_body_with(syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        for argument in arguments.iter().flatten() {
            self.visit_expr(argument);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

fn leaves(tree: &syn::UseTree) -> Vec<Vec<String>> {
    match tree {
        syn::UseTree::Path(path) => {
            leaves(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        syn::UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        syn::UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        syn::UseTree::Glob(_) => vec![vec!["*".to_owned()]],
        syn::UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
    }
}
