//! Finds the source functions and lines of an artifact, for `lines`.

use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;

use super::input::Input;
use crate::formats::dwarf::CodeOrigins;
use crate::formats::elf::Elf;
use crate::formats::kind::Format;
use crate::io::files;
use crate::model::function::{Function, Location};
use crate::model::plan::Plan;
use crate::model::source::{Source, SourceFile, paths};

/// Paths are made relative to `root`. Without one it is the current folder if some source lies below that, and else
/// the folder that the compiler ran in.
pub fn of(origins: CodeOrigins, functions: &[Function], root: Option<&Path>) -> Source {
    let mut source = origins.builder.finish(functions, &origins.starts);
    // The compiler may have seen the folder through a link, or past it.
    let spellings = |folder: &Path| [std::path::absolute(folder), folder.canonicalize()].into_iter().flatten();
    let given = spellings(root.unwrap_or(Path::new("."))).map(|folder| paths::join("", &folder.to_string_lossy()));
    let roots: Vec<_> = given.chain(origins.folder.filter(|_| root.is_none())).collect();
    let holds_some = |root: &&String| source.files.iter().any(|file| paths::below(&file.path, root).is_some());
    if let Some(root) = roots.iter().find(holds_some) {
        source.set_root(root);
    }
    source
}

/// Notes what the project's own files hold now, so that a report can tell when they have changed.
pub fn hash_files(source: &mut Source) {
    let root = Path::new(source.root.as_deref().unwrap_or("."));
    source.files.raw.par_iter_mut().filter(|file| Path::new(&file.path).is_relative()).for_each(|file| {
        let path = root.join(&file.path);
        let text = path.is_file().then(|| files::map(&path).ok()).flatten();
        file.hash = text.map(|text| SourceFile::hash_of(&text));
    });
}

/// The runs of adjacent pointers to functions in an ELF file's data, as its relocations show them.
pub fn function_tables<'a>(input: &Input, plan: &'a Plan) -> Vec<Vec<&'a Function>> {
    let Some(Ok(elf)) = (input.format == Format::Elf).then(|| Elf::parse(&input.bytes)) else { return Vec::new() };
    let by_address = plan.entries.iter().filter_map(|entry| match entry.function.location {
        Location::Native { address } => Some((address, &entry.function)),
        Location::Wasm { .. } => None,
    });
    let by_address: HashMap<_, _> = by_address.collect();
    // Neighbours in the global offset table have nothing to do with each other.
    let offset_table = elf.span(|section| section.name == b".got");
    let relocations = elf.dynamic.relocations.iter().filter(|relocation| !offset_table.contains(&relocation.place));
    let pointers = relocations.filter_map(|it| Some((it.place, *by_address.get(&elf.relative_target(it)?)?)));
    let pointers: Vec<_> = pointers.collect();
    let runs = pointers.chunk_by(|one, next| one.0 + 8 == next.0);
    runs.map(|run| run.iter().map(|&(_, function)| function).collect()).collect()
}
