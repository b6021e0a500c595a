//! Gives names to profiles that hold none: from the symbol map of a build that withheld them, or from a debug file that
//! the rewrite of a stripped ELF file did not have.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use memmap2::Mmap;

use crate::formats::dwarf::{DebugInfo, DwarfFile};
use crate::formats::elf::Elf;
use crate::formats::elf::debug_link::DebugId;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::formats::profile::withheld::MapCatalogs;
use crate::io::files;
use crate::model::function::{Address, Location};
use crate::model::names::{self, generics, path};
use crate::model::plan::UNLABELED;

#[derive(Default)]
pub struct LateNames {
    /// Those that were named come first, and then those of folders, which need not fit any profile.
    maps: Vec<Arc<MapCatalogs>>,
    named_maps: usize,
    /// The hash of the input of each build that has come up.
    builds: HashSet<String>,
    files: Vec<SymbolFile>,
    /// Each catalog that has come up, and the same with names.
    named: Vec<[Arc<Catalog>; 2]>,
}

struct SymbolFile {
    path: PathBuf,
    bytes: Mmap,
    is_used: bool,
    /// Why it does not fit the last profile that it was tried for.
    mismatch: Option<anyhow::Error>,
}

impl LateNames {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut names = Self::default();
        for path in paths {
            if path.is_dir() {
                let maps = MapCatalogs::read_folder(path).with_context(|| cannot_use(path))?;
                ensure!(!maps.is_empty(), "{}: it holds no symbol map (`OUT.symbols.json`)", cannot_use(path));
                names.maps.extend(maps);
                continue;
            }
            let bytes = files::map_module(path)?;
            if bytes.starts_with(&object::elf::ELFMAG) {
                Elf::parse_debug_file(&bytes).with_context(|| cannot_use(path))?;
                names.files.push(SymbolFile { path: path.clone(), bytes, is_used: false, mismatch: None });
            } else {
                let wanted = || format!("{}, which must be a symbol map or an ELF debug file", cannot_use(path));
                names.maps.insert(0, MapCatalogs::read(path).with_context(wanted)?);
                names.named_maps += 1;
            }
        }
        Ok(names)
    }

    /// The maps for a reader to take catalogs from.
    pub fn maps(&self) -> &[Arc<MapCatalogs>] {
        &self.maps
    }

    /// The catalog, with the names that the files have for its nameless functions.
    pub fn apply(&mut self, catalog: &Arc<Catalog>) -> Result<Arc<Catalog>> {
        if self.named_maps > 0 && !self.builds.contains(&catalog.build) {
            self.builds.insert(catalog.build.clone());
        }
        if self.files.is_empty() {
            return Ok(Arc::clone(catalog));
        }
        if let Some([_, named]) = self.named.iter().find(|[known, _]| Arc::ptr_eq(known, catalog)) {
            return Ok(Arc::clone(named));
        }
        // A merged profile may have functions of several builds.
        let mut ids: Vec<&DebugId> = catalog.functions.iter().filter_map(|it| it.debug_id.as_ref()).collect();
        ids.dedup();
        let mut named = Catalog::clone(catalog);
        for file in &mut self.files {
            let debug = Elf::parse_debug_file(&file.bytes)?;
            if let Some(id) = ids.iter().find(|id| id.check(&debug).map_err(|why| file.mismatch = Some(why)).is_ok()) {
                name_functions(&mut named, id, &debug, &file.path);
                file.is_used = true;
            }
        }
        let named = Arc::new(named);
        self.named.push([Arc::clone(catalog), Arc::clone(&named)]);
        Ok(named)
    }

    /// Refuses a file that fitted none of the profiles.
    pub fn finish(self, warnings: &mut Vec<String>) -> Result<()> {
        let not_needed = |path: &Path| format!("`{}` is not needed: the profiles have names", path.display());
        for map in self.maps[..self.named_maps].iter().filter(|map| !map.is_used()) {
            ensure!(
                self.builds.contains(&map.build),
                "{}: it is of another build than the profiles",
                cannot_use(&map.path)
            );
            warnings.push(not_needed(&map.path));
        }
        for file in self.files.into_iter().filter(|file| !file.is_used) {
            match file.mismatch {
                Some(why) => return Err(why.context(cannot_use(&file.path))),
                None => warnings.push(not_needed(&file.path)),
            }
        }
        Ok(())
    }
}

fn cannot_use(path: &Path) -> String {
    format!("cannot take names from `{}`", path.display())
}

fn name_functions(catalog: &mut Catalog, id: &DebugId, debug: &Elf, path: &Path) {
    let mut symbols_at: HashMap<Address, Vec<String>> = HashMap::default();
    for (symbol, _) in debug.function_symbols() {
        let (all, name) = (symbols_at.entry(symbol.address).or_default(), names::from_bytes(symbol.unversioned_name()));
        if !all.iter().any(|known| *known == name) {
            all.push(name.into_owned());
        }
    }
    let nameless: Vec<(&mut CatalogFunction, Address)> = (catalog.functions.iter_mut())
        .filter(|function| function.debug_id.as_ref() == Some(id))
        .filter_map(|function| names::address_in(&function.symbol).map(|address| (function, address)))
        .collect();
    let locations: Vec<Location> = nameless.iter().map(|&(_, address)| Location::Native { address }).collect();
    let origins = DebugInfo::read(DwarfFile { bytes: debug.bytes, paths: &[path] }, &locations).sources;

    let mut renamed = HashMap::default();
    for ((function, address), origin) in nameless.into_iter().zip(origins.iter()) {
        let Some(mut symbols) = symbols_at.remove(&address) else { continue };
        let is_part = |symbol: &String| names::parent_of_part(symbol.as_bytes()).is_some();
        if symbols.iter().all(is_part) {
            function.skipped = Some("it is a split-off part of another function".to_owned());
        } else {
            symbols.retain(|symbol| !is_part(symbol));
        }
        function.symbol = symbols.remove(0);
        (function.name, function.aliases, function.debug_id) = (names::demangle(&function.symbol), symbols, None);
        (function.file, function.line) = (origin.file.as_deref().map(str::to_owned), origin.line);
        function.inlined = origin.inlined;
        if function.label == UNLABELED {
            let forms = path::plain_forms(&function.name);
            function.label = path::root(&function.symbol, &function.name, &forms).unwrap_or(UNLABELED).to_owned();
        }
        renamed.insert(names::for_address(address), &*function);
    }
    // Without DWARF, each function of a `lines` profile is a source function of its own.
    let Some(source) = catalog.coverage.as_mut().map(|coverage| &mut coverage.source) else { return };
    for instance in &mut source.instances {
        let Some(named) = renamed.get(&instance.symbol) else { continue };
        (instance.symbol, instance.name) = (named.symbol.clone(), named.name.clone());
        let function = &mut source.functions[instance.function];
        function.name = generics::fold(&named.name);
        function.label.iter_mut().for_each(|label| label.clone_from(&named.label));
    }
}
