//! Catalogs that a profile does not hold. It has a stub in their place, and the catalog itself is in the symbol map.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Error, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use crate::formats::maps::{self, SymbolMap};
use crate::io::files;
use crate::model::blocks::Blocks;
use crate::model::plan::Plan;

/// The symbol maps in a folder of this name serve the profiles beside that folder.
pub const MAPS_FOLDER: &str = "symbols";

/// What it takes to read a record's numbers, and to know its catalog again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stub {
    pub module: String,
    /// The [`key`] of the catalog, in hexadecimal.
    pub catalog: String,
    pub functions: u32,
    pub counters: u32,
    pub recorder: Recorder,
}

impl Stub {
    pub fn new(catalog: &[u8], plan: &Plan, blocks: &Blocks) -> Self {
        let functions = plan.selected().count() as u32;
        Self {
            module: plan.file_name.clone(),
            catalog: format!("{:016x}", key(catalog)),
            functions,
            counters: functions.max(blocks.counters),
            recorder: Recorder::of(&plan.options),
        }
    }
}

/// Identifies a catalog by its stored bytes.
pub fn key(catalog: &[u8]) -> u64 {
    u64::from_be_bytes(*blake3::hash(catalog).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

/// The form that a symbol map stores.
pub fn to_text(catalog: &[u8]) -> String {
    STANDARD.encode(catalog)
}

/// Copies a symbol map to where it serves the profiles in `folder`, whatever becomes of its build.
pub fn keep_map(map: &Path, folder: &Path) -> Result<()> {
    let bytes = files::map(map)?;
    let path = folder.join(MAPS_FOLDER).join(format!("{:016x}{}", key(&bytes), maps::SYMBOLS));
    files::write_atomically(&path, |out| Ok(out.write_all(&bytes)?))
}

/// The catalogs of one symbol map.
pub struct MapCatalogs {
    pub path: PathBuf,
    /// The hash of the build's input.
    pub build: String,
    catalogs: Vec<(u64, Arc<[u8]>)>,
    is_used: AtomicBool,
}

impl MapCatalogs {
    pub fn read(path: &Path) -> Result<Arc<Self>> {
        let SymbolMap { input, catalogs, .. } = SymbolMap::read(path)?;
        let decode = |text| STANDARD.decode(text).map(|bytes| (key(&bytes), bytes.into()));
        let catalogs = catalogs.iter().map(decode).collect::<Result<_, _>>();
        let catalogs = catalogs.with_context(|| format!("the `catalogs` of `{}` are damaged", path.display()))?;
        Ok(Arc::new(Self { path: path.to_owned(), build: input.hash, catalogs, is_used: false.into() }))
    }

    /// Those of each `.json` file in a folder that is a symbol map.
    pub fn read_folder(folder: &Path) -> std::io::Result<Vec<Arc<Self>>> {
        let paths = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let maps = paths.filter(|path| path.extension().is_some_and(|end| end == "json") && path.is_file());
        Ok(maps.filter_map(|path| Self::read(&path).ok()).collect())
    }

    /// Whether some profile's stub has led to it.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Ordering::Relaxed)
    }
}

/// Where a reader looks for the catalog of a stub.
#[derive(Default)]
pub(super) struct Library {
    /// Those that the user gave.
    pub given: Vec<Arc<MapCatalogs>>,
    /// By key: those of maps beside the profiles, and of other posts.
    pub found: HashMap<u64, Arc<[u8]>>,
    searched: HashSet<PathBuf>,
}

impl Library {
    /// The catalog for a stub in the profile at `path`.
    pub fn find(&mut self, stub: &Stub, path: &Path) -> Option<Arc<[u8]>> {
        let wanted = u64::from_str_radix(&stub.catalog, 16).ok()?;
        let mut given = None;
        for map in &self.given {
            if let Some((_, catalog)) = map.catalogs.iter().find(|(key, _)| *key == wanted) {
                map.is_used.store(true, Ordering::Relaxed);
                given = Some(Arc::clone(catalog));
            }
        }
        let folder = path.with_file_name(MAPS_FOLDER);
        if given.is_none() && !self.found.contains_key(&wanted) && self.searched.insert(folder.clone()) {
            let maps = MapCatalogs::read_folder(&folder).unwrap_or_default();
            self.found.extend(maps.iter().flat_map(|map| map.catalogs.iter().cloned()));
        }
        given.or_else(|| self.found.get(&wanted).cloned())
    }

    /// Says that the profile at `path` has a stub whose catalog is nowhere.
    pub fn lack(&self, stub: &Stub, path: &Path) -> Error {
        let (path, module) = (path.display(), stub.module.escape_debug());
        let others = match &self.given[..] {
            [] => String::new(),
            [map] => format!(", and `{}` is of another build", map.path.display()),
            _ => ", and the symbol maps are of other builds".to_owned(),
        };
        anyhow!(
            "the profile `{path}` holds no names{others}\n  = help: give `--symbols` the `{module}.symbols.json` that was \
             written with its build, or put that in a folder `{MAPS_FOLDER}` beside the profile"
        )
    }
}
