//! Reads the files that a wasm module links to: its source map, and the module that holds its DWARF.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use url::Url;

use super::input::Input;
use super::job::Job;
use crate::formats::kind::Format;
use crate::formats::wasm::copies;
use crate::formats::wasm::source_map::SourceMap;
use crate::formats::wasm::{DWARF_LINK, Outline, SOURCE_MAP_LINK};
use crate::io::files;
use crate::model::function::Location;
use crate::model::probe::Probe;
use crate::rewrite::interface::{LinkedFile, LinkedFiles};

/// What is added to the output's name to name each rewritten file. The second is for when the first would replace the
/// input's own file.
const SOURCE_MAP_SUFFIXES: [&str; 2] = [".map", ".instrumented.map"];
const DWARF_SUFFIXES: [&str; 2] = [".debug.wasm", ".instrumented.debug.wasm"];

#[derive(Default)]
pub struct Linked {
    pub source_map: Option<(PathBuf, SourceMap)>,
    dwarf: Option<(PathBuf, SeparateDwarf)>,
    pub warnings: Vec<String>,
}

struct SeparateDwarf {
    bytes: Mmap,
    /// Where the input's functions are in this file.
    locations: Vec<Location>,
    /// Whether its addresses are the input's.
    has_same_layout: bool,
}

impl Linked {
    /// A file that cannot be used gives a warning, since the module runs without it.
    pub fn read(job: &Job, input: &Input) -> Self {
        let mut linked = Self::default();
        let module = (input.format == Format::Wasm).then(|| Outline::read(&input.bytes).ok());
        let Some(module) = module.flatten() else { return linked };
        if matches!(job.config.options.probe, Probe::Count | Probe::Lines) {
            let read = |path: &Path| SourceMap::parse(files::read_text(path)?);
            linked.source_map = linked.follow(job.input, module.link(SOURCE_MAP_LINK), "source map", read);
        }
        let link = module.link(DWARF_LINK).filter(|_| module.custom(".debug_info").is_none());
        linked.dwarf = linked.follow(job.input, link, "separate DWARF", |path| SeparateDwarf::read(path, &module));
        linked
    }

    fn follow<T>(
        &mut self,
        module: &Path,
        link: Option<&str>,
        what: &str,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Option<(PathBuf, T)> {
        let link = link.filter(|link| !link.starts_with("data:"))?;
        let found = locate(module, link).context("it is not beside the module");
        let found = found.and_then(|path| Ok((read(&path)?, path)));
        let warn = |error| self.warnings.push(format!("cannot use the module's {what} `{link}`: {error:#}"));
        found.map_err(warn).ok().map(|(content, path)| (path, content))
    }

    /// The module that holds the input's DWARF, and where the functions are in it.
    pub fn separate_dwarf(&self) -> Option<(&[u8], Vec<Location>)> {
        self.dwarf.as_ref().map(|(_, dwarf)| (&dwarf.bytes[..], dwarf.locations.clone()))
    }

    /// The files to rewrite beside `output`.
    pub fn to_rewrite(&self, output: &Path) -> LinkedFiles<'_> {
        if files::is_stream(output) {
            return LinkedFiles::default();
        }
        let suffix = |own: &Path, suffixes: [&'static str; 2]| {
            suffixes[usize::from(files::same_file(own, &files::with_suffix(output, suffixes[0])))]
        };
        let dwarf = self.dwarf.as_ref().filter(|(_, dwarf)| dwarf.has_same_layout);
        LinkedFiles {
            source_map: (self.source_map.as_ref())
                .map(|(path, content)| LinkedFile { content, suffix: suffix(path, SOURCE_MAP_SUFFIXES) }),
            dwarf: dwarf.map(|(path, it)| LinkedFile { content: &it.bytes[..], suffix: suffix(path, DWARF_SUFFIXES) }),
        }
    }
}

/// The file that a module's link names. If the link is to a server, that is the file of the same name beside the module.
fn locate(module: &Path, link: &str) -> Option<PathBuf> {
    let base = Url::from_file_path(std::path::absolute(module).ok()?).ok()?;
    let url = base.join(link).ok()?;
    let beside = url.path_segments().and_then(|mut segments| base.join(&format!("./{}", segments.next_back()?)).ok());
    let local = [url].into_iter().chain(beside).filter(|url| url.scheme() == "file");
    local.filter_map(|url| url.to_file_path().ok()).find(|path| path.is_file())
}

impl SeparateDwarf {
    fn read(path: &Path, module: &Outline) -> Result<Self> {
        let bytes = files::map_module(path)?;
        let file = Outline::read(&bytes)?;
        ensure!(file.custom(".debug_info").is_some(), "it has no DWARF");
        let [own, other] = [module, &file].map(|it| it.custom("build_id").map(|section| section.data()));
        ensure!(own.is_none() || other.is_none() || own == other, "it is not the same build: its build id differs");

        // It is a copy of the whole module, or only the custom sections of one.
        let described = if file.bodies.is_empty() { module } else { &file };
        copies::check_same_code(module, described)?;
        let offset = |body: u64| body - described.code_start() + file.code_start();
        let locations = described.indexed_bodies();
        let locations =
            locations.map(|(index, body)| Location::Wasm { index, body: offset(body.range().start as u64) });
        let (locations, has_same_layout) = (locations.collect(), copies::have_same_layout(module, described));
        Ok(Self { bytes, locations, has_same_layout })
    }
}
