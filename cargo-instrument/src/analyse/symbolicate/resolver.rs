//! Pairs the modules in an input with the files that the user gave, and names their frames.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::Symbols;
use super::fit::{Fit, Sighting, unshifted};
use super::frame::{Frame, Target};
use super::lines::{self, Source};
use super::shrunk;
use crate::formats::dwarf;
use crate::model::names;

#[derive(Clone, Copy)]
pub struct Options {
    pub demangle: bool,
    /// Whether to refuse a file that the input's offsets show to be another build.
    pub check_offsets: bool,
}

/// What is known of a frame.
pub struct Named {
    pub name: String,
    pub symbol: String,
    pub source: Source,
}

/// One `--wasm` argument.
struct Module<'a> {
    url: Option<&'a str>,
    file: String,
    /// One for each core module, if it is a component.
    symbols: Vec<Symbols<'a>>,
}

/// What became of the frames of one module in the input.
#[derive(Default)]
pub struct Tally {
    pub url: String,
    /// `None` if no file was given for it.
    pub file: Option<String>,
    pub renamed: usize,
    pub unnamed: usize,
    pub warnings: IndexSet<String>,
}

pub struct Resolver<'a> {
    options: Options,
    modules: Vec<Module<'a>>,
    /// One for each URL that the input has had so far.
    pub tallies: IndexMap<String, Tally>,
}

impl<'a> Resolver<'a> {
    pub fn new(options: Options) -> Self {
        Self { options, modules: Vec::new(), tallies: IndexMap::new() }
    }

    /// Without a URL, the file stands for the one module that no other file does, and a component for all of those.
    pub fn add(&mut self, url: Option<&'a str>, file: String, symbols: Vec<Symbols<'a>>) {
        self.modules.push(Module { url, file, symbols });
    }

    /// Names each frame that it can. It takes many at once, since together they show which build ran.
    pub(super) fn resolve(&mut self, frames: &[Frame]) -> Result<Vec<Option<Rc<Named>>>> {
        ensure!(
            !frames.is_empty(),
            "it has no `wasm-function[N]` frames\n  = note: either no wasm ran, or its functions have names already"
        );
        let mut by_url: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (position, frame) in frames.iter().enumerate() {
            by_url.entry(&frame.url).or_default().push(position);
        }
        for &url in by_url.keys() {
            self.tallies
                .entry(url.to_owned())
                .or_insert_with(|| Tally { url: shown(url).to_owned(), ..Tally::default() });
        }
        let urls = Vec::from_iter(self.tallies.keys().cloned());
        let chosen = assign(&self.modules, &urls.iter().map(String::as_str).collect())?;

        let mut names = vec![None; frames.len()];
        for (url, positions) in by_url {
            let module = chosen.get(url);
            let mut warnings = Vec::new();
            if let Some(module) = module {
                let frames: Vec<&Frame> = positions.iter().map(|&position| &frames[position]).collect();
                let found = module.name(url, &frames, self.options, &mut warnings)?;
                positions.iter().zip(found).for_each(|(&position, named)| names[position] = named);
            }
            let renamed = positions.iter().filter(|&&position| names[position].is_some()).count();
            let tally = &mut self.tallies[url];
            tally.file = module.map(|module| module.file.clone());
            tally.renamed += renamed;
            tally.unnamed += positions.len() - renamed;
            tally.warnings.extend(warnings);
        }
        Ok(names)
    }

    /// At the end of an input that has frames, refuses a file that was given for none of them.
    pub(super) fn check_urls(&self) -> Result<()> {
        let urls = || listed(self.tallies.keys().map(String::as_str));
        for Module { url, file, .. } in self.modules.iter().filter(|_| !self.tallies.is_empty()) {
            match url {
                Some(url) => ensure!(
                    self.tallies.contains_key(*url),
                    "no `wasm-function[N]` frame has the URL `{url}`\n  = note: their URLs are:{}",
                    urls()
                ),
                None => ensure!(
                    self.tallies.values().any(|tally| tally.file.as_ref() == Some(file)),
                    ambiguous(file, urls())
                ),
            }
        }
        Ok(())
    }
}

fn listed<'a>(urls: impl Iterator<Item = &'a str>) -> String {
    urls.map(|url| format!("\n    {}", shown(url))).collect()
}

fn ambiguous(file: &str, urls: String) -> String {
    format!("cannot tell which wasm module `{file}` is\n  = help: choose with `--wasm URL={file}`; the URLs are:{urls}")
}

fn assign<'m, 'a, 'u>(modules: &'m [Module<'a>], urls: &IndexSet<&'u str>) -> Result<HashMap<&'u str, &'m Module<'a>>> {
    let mut chosen = HashMap::new();
    for module in modules {
        let Some(&url) = module.url.and_then(|wanted| urls.get(wanted)) else { continue };
        ensure!(chosen.insert(url, module).is_none(), "two files are given for `{url}`");
    }
    let unplaced: Vec<&Module> = modules.iter().filter(|module| module.url.is_none()).collect();
    let left: Vec<&str> = urls.iter().copied().filter(|url| !chosen.contains_key(url)).collect();
    match (&unplaced[..], &left[..]) {
        ([], _) | (_, []) => {}
        (&[module], &[url]) => drop(chosen.insert(url, module)),
        // A component and a shrunk module each come as several modules.
        (&[module], _) if module.symbols.len() > 1 || module.symbols[0].is_shrunk => {
            chosen.extend(left.iter().map(|&url| (url, module)))
        }
        ([module, ..], _) => bail!(ambiguous(&module.file, listed(urls.iter().copied()))),
    }
    Ok(chosen)
}

fn shown(url: &str) -> &str {
    if url.is_empty() { "(no URL)" } else { url }
}

impl Module<'_> {
    /// The core module that the frames fit, and that has code for most of them. Without one it is the first.
    fn core_module(&self, url: &str, sightings: &[Sighting], warnings: &mut Vec<String>) -> &Symbols<'_> {
        let score = |symbols| {
            let Fit { build, .. } = Fit::find(symbols, url, sightings).ok()?;
            Some(sightings.iter().filter(|(index, _)| build.bodies.contains_key(index)).count())
        };
        let scores = Vec::from_iter(self.symbols.iter().filter(|_| self.symbols.len() > 1).map(score));
        let best = scores.iter().max();
        let mut chosen = self.symbols.iter().zip(&scores).filter(|&(_, score)| Some(score) == best);
        let symbols = chosen.next().map_or(&self.symbols[0], |(symbols, _)| symbols);
        if chosen.next().is_some_and(|(_, score)| score.is_some()) {
            warnings.push("the frames fit several of its core modules, and the names are the first one's".to_owned());
        }
        symbols
    }

    fn name(
        &self,
        url: &str,
        frames: &[&Frame],
        options: Options,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Option<Rc<Named>>>> {
        let wrong_build = || format!("`{}` is the wrong build for {}", self.file, shown(url));
        let spell = |symbol: &str| if options.demangle { names::demangle(symbol) } else { symbol.to_owned() };
        if self.symbols[0].is_shrunk {
            let found = shrunk::candidates(&self.symbols[0], url, frames, options.check_offsets, warnings);
            let named = |symbols: IndexSet<&str>| {
                let name = Vec::from_iter(symbols.iter().map(|symbol| spell(symbol))).join(" or ");
                Some(Rc::new(Named { name, symbol: (*symbols.first()?).to_owned(), source: Source::default() }))
            };
            return Ok(found.with_context(wrong_build)?.into_iter().map(named).collect());
        }
        let sightings: IndexSet<Sighting> =
            frames.iter().filter_map(|frame| Some((frame.index, frame.offset?))).collect();
        let sightings = Vec::from_iter(sightings);
        let symbols = self.core_module(url, &sightings, warnings);
        let (fit, placed) = match Fit::find(symbols, url, &sightings) {
            Ok(fit) => (fit, true),
            Err(_) if !options.check_offsets => (Fit::assumed(symbols), false),
            Err(error) => return Err(error).with_context(wrong_build),
        };
        warnings.extend(fit.doubt);

        // Offsets from another build would give the lines of other instructions.
        let wants_lines = placed && sightings.iter().any(|(_, offset)| offset.target == Target::Instruction);
        let code = symbols.code.as_ref().filter(|_| wants_lines);
        let mut damage = None;
        let sections = code.and_then(|code| dwarf::load_checked(code.module).map_err(|e| damage = Some(e)).ok());
        let dwarf = sections.as_ref().and_then(|sections| {
            addr2line::Context::from_dwarf(sections.dwarf()).map_err(|error| damage = Some(error.into())).ok()
        });

        let mut describe = |frame: &Frame| {
            let symbol = fit.build.names.get(&frame.index)?;
            let source = dwarf.as_ref().zip(code).zip(frame.offset).and_then(|((dwarf, code), offset)| {
                let address = unshifted(offset, fit.shift).bytes - code.start;
                lines::source(dwarf, address, spell).map_err(|error| damage = Some(error)).ok()
            });
            Some(Rc::new(Named { name: spell(symbol), symbol: symbol.clone(), source: source.unwrap_or_default() }))
        };
        let mut known = HashMap::new();
        let name = |frame: &&Frame| known.entry((frame.index, frame.offset)).or_insert_with(|| describe(frame)).clone();
        let names = frames.iter().map(name).collect();
        warnings
            .extend(damage.map(|error| format!("source lines are missing, because its DWARF is damaged: {error:#}")));
        Ok(names)
    }
}
