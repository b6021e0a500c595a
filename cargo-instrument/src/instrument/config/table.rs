//! Reads the `instrument` tables of a TOML file, with errors that point at the line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Error, Result, anyhow};
use clap::ValueEnum;
use toml_edit::{Document, Item, Key};

use super::settings::{FunctionList, Hooks, Label, Logger, Settings, collect_url, value_name};
use super::shrink::Shrink;
use super::{duration, size};
use crate::io::files;
use crate::model::suggest::nearest;

const KEYS: &[&str] = &[
    "probe",
    "functions",
    "exclude",
    "functions-file",
    "hot-only",
    "min-size",
    "labels-in-data",
    "baseline",
    "names",
    "trace-limit",
    "trace-keep",
    "trace-min",
    "profile-per",
    "embed-names",
    "collect-url",
    "save",
    "source-root",
    "labels",
    "logger",
    "hooks",
    "shrink",
];

/// Flags whose key has another name, which people are apt to try in the file.
const FLAG_SPELLINGS: [(&str, &str); 6] = [
    ("exclude-functions", "exclude"),
    ("logger-module", "logger.module"),
    ("logger-name", "logger.name"),
    ("hooks-module", "hooks.module"),
    ("hooks-enter", "hooks.enter"),
    ("hooks-exit", "hooks.exit"),
];

/// The tables of one file.
#[derive(Debug)]
pub(super) struct Tables {
    /// `[instrument]` or `[package.metadata.instrument]`.
    package: Settings,
    /// `[workspace.metadata.instrument]`.
    pub workspace: Settings,
}

impl Tables {
    pub fn read_manifest(path: &Path) -> Result<Self> {
        let text = files::read_toml(path)?;
        let source = Source { path, text: &text };
        source.tables(&source.parse()?)
    }

    /// Reads a file that was given as configuration, and so may hold nothing else unless it is a manifest.
    pub fn read_own_file(path: &Path) -> Result<Self> {
        let text = files::read_toml(path)?;
        let source = Source { path, text: &text };
        let document = source.parse()?;
        let root = source.root(&document);
        let is_manifest = root.child("package").or(root.child("workspace")).is_some();
        if !is_manifest && let Some(other) = root.children()?.iter().find(|child| child.key() != "instrument") {
            let help = match nearest(other.key(), ["instrument"].into_iter().chain(KEYS.iter().copied())) {
                Some("instrument") => "did you mean `instrument`?".to_owned(),
                Some(key) if other.item.is_table() => format!("did you mean [instrument.{key}]?"),
                _ => "keys belong below a line `[instrument]`".to_owned(),
            };
            return Err(other.key_error(&format!("unknown key `{}` outside [instrument]", other.key()), &help));
        }
        source.tables(&document)
    }

    pub fn merged(self) -> Settings {
        self.package.over(self.workspace)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    pub fn parse(self) -> Result<Document<&'a str>> {
        Document::parse(self.text).map_err(|error| {
            let is_too_deep = error.message().contains("recursion");
            let message = if is_too_deep { "keys or values nest past the limit of 80 levels" } else { error.message() };
            self.error(error.span(), message, "")
        })
    }

    fn root(self, document: &'a Document<&str>) -> Node<'a> {
        Node { source: self, parent: String::new(), key: None, item: document.as_item() }
    }

    fn tables(self, document: &'a Document<&str>) -> Result<Tables> {
        let root = self.root(document);
        let below = |top| root.child(top)?.child("metadata")?.child("instrument");
        let package = match (root.child("instrument"), below("package")) {
            (Some(bare), Some(_)) => {
                return Err(bare.key_error(
                    "both [instrument] and [package.metadata.instrument] are given",
                    "they mean the same; keep [package.metadata.instrument], which cargo does not warn about",
                ));
            }
            (bare, metadata) => bare.or(metadata),
        };
        let read = |table: Option<Node>| table.map_or_else(|| Ok(Settings::default()), |table| table.settings());
        let tables = Tables { package: read(package)?, workspace: read(below("workspace"))? };
        // A virtual manifest has no package, so its [instrument] can only be meant for the members.
        Ok(match root.child("package") {
            Some(_) => tables,
            None => Tables { package: Settings::default(), workspace: tables.merged() },
        })
    }

    fn error(self, span: Option<Range<usize>>, message: &str, help: &str) -> Error {
        let snippet = Snippet::source(self.text).path(files::relative(self.path).to_string_lossy());
        let snippet = snippet.annotation(AnnotationKind::Primary.span(span.unwrap_or_default()));
        let group = Level::ERROR.no_name().primary_title(message).element(snippet);
        let group = group.elements((!help.is_empty()).then(|| Level::HELP.message(help)));
        anyhow!(Renderer::plain().render(&[group]))
    }
}

/// A key and its value.
struct Node<'a> {
    source: Source<'a>,
    /// The dotted name of the table that holds it.
    parent: String,
    key: Option<&'a Key>,
    item: &'a Item,
}

impl<'a> Node<'a> {
    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for node in self.children()? {
            match node.key() {
                "probe" => settings.probe = Some(node.choice("probe")?),
                "functions" => settings.functions = Some(node.patterns()?),
                "exclude" => settings.exclude = Some(node.patterns()?),
                "functions-file" => settings.function_list = Some(FunctionList::File(node.path()?)),
                "hot-only" => settings.hot_only = Some(node.path()?),
                "min-size" => settings.min_size = Some(node.size()?),
                "labels-in-data" => settings.labels_in_data = Some(node.boolean()?),
                "baseline" => settings.baseline = Some(node.path()?),
                "names" => settings.names = Some(node.path()?),
                "trace-limit" => settings.trace_limit = Some(node.size()?),
                "trace-keep" => settings.trace_keep = Some(node.choice("value")?),
                "trace-min" => settings.trace_min_ns = Some(node.duration()?),
                "profile-per" => settings.profile_per = Some(node.choice("value")?),
                "embed-names" => settings.embed_names = Some(node.boolean()?),
                "collect-url" => settings.collect_url = Some(node.url()?),
                "save" => settings.save = Some(node.choice("value")?),
                "source-root" => settings.source_root = Some(node.path()?),
                "labels" => settings.labels = Some(node.children()?.iter().map(Self::label).collect::<Result<_>>()?),
                "logger" => settings.logger = Some(node.logger()?),
                "hooks" => settings.hooks = Some(node.hooks()?),
                "shrink" => settings.shrink = node.shrink()?,
                _ => return Err(node.unknown(KEYS)),
            }
        }
        Ok(settings)
    }

    fn logger(&self) -> Result<Logger> {
        let mut logger = Logger::default();
        for node in self.children()? {
            match node.key() {
                "module" => logger.module = Some(node.string()?.to_owned()),
                "name" => logger.name = Some(node.non_empty("a function's name")?.to_owned()),
                _ => return Err(node.unknown(&["module", "name"])),
            }
        }
        Ok(logger)
    }

    fn hooks(&self) -> Result<Hooks> {
        let mut hooks = Hooks::default();
        for node in self.children()? {
            let slot = match node.key() {
                "module" => &mut hooks.module,
                "enter" => &mut hooks.enter,
                "exit" => &mut hooks.exit,
                _ => return Err(node.unknown(&["module", "enter", "exit"])),
            };
            *slot = Some(node.string()?.to_owned());
        }
        Ok(hooks)
    }

    fn shrink(&self) -> Result<Shrink> {
        let mut shrink = Shrink::default();
        for node in self.children()? {
            match node.key() {
                "profile" => shrink.profiles = Some(node.paths()?),
                "unused" => shrink.unused = Some(node.choice("value")?),
                "by" => shrink.by = Some(node.choice("value")?),
                "keep" => shrink.keep = Some(node.patterns()?),
                "symbols" => shrink.symbols = Some(node.paths()?),
                "wasm-bindgen" => shrink.wasm_bindgen = Some(node.non_empty("a target such as `web`")?.to_owned()),
                _ => return Err(node.unknown(&["profile", "unused", "by", "keep", "symbols", "wasm-bindgen"])),
            }
        }
        Ok(shrink)
    }

    fn label(&self) -> Result<Label> {
        // A key added at the end of the file lands in this table. As a label it would be misread in silence.
        if ["functions", "exclude"].contains(&self.key()) || KEYS.contains(&self.key()) && !self.item.is_array() {
            let message = format!("`{}` is a key of the table above, not a label", self.key());
            return Err(self.key_error(&message, &format!("move it above the line [{}]", self.parent)));
        }
        if self.key().is_empty() || self.key().contains('\0') {
            return Err(self.key_error("a label needs a name, with no NUL character in it", ""));
        }
        Ok(Label { name: self.key().to_owned(), patterns: self.patterns()? })
    }

    fn choice<T: ValueEnum>(&self, noun: &str) -> Result<T> {
        let name = self.string()?;
        T::from_str(name, false).map_err(|_| {
            let known: Vec<_> = T::value_variants().iter().cloned().map(value_name).collect();
            let known: Vec<_> = known.iter().map(String::as_str).collect();
            self.source.error(self.item.span(), &format!("unknown {noun} `{name}`"), &choices(name, &known))
        })
    }

    fn patterns(&self) -> Result<Vec<String>> {
        const EXPECTED: &str = "an array of strings";
        let example = self.item.as_str().map_or_else(|| r#""game::*""#.to_owned(), |pattern| format!("{pattern:?}"));
        let array = self.item.as_array().ok_or_else(|| self.wrong_type(EXPECTED, &format!("[{example}]")))?;
        let pattern = |value: &toml_edit::Value| {
            let message = || format!("`{}` must be {EXPECTED}, but holds {}", self.key(), a(value.type_name()));
            value.as_str().map(str::to_owned).ok_or_else(|| self.source.error(value.span(), &message(), ""))
        };
        array.iter().map(pattern).collect()
    }

    fn path(&self) -> Result<PathBuf> {
        Ok(self.source.path.parent().unwrap_or(Path::new("")).join(self.non_empty("a file's path")?))
    }

    /// One path stands for a list of one.
    fn paths(&self) -> Result<Vec<PathBuf>> {
        if !self.item.is_array() {
            return Ok(vec![self.path()?]);
        }
        let folder = self.source.path.parent().unwrap_or(Path::new(""));
        Ok(self.patterns()?.iter().map(|path| folder.join(path)).collect())
    }

    fn size(&self) -> Result<u64> {
        let text = self.item.as_integer().map(|bytes| bytes.to_string()).or(self.item.as_str().map(str::to_owned));
        let text = text.ok_or_else(|| self.wrong_type("a number of bytes", "64"))?;
        size::parse(&text)
            .map_err(|why| self.source.error(self.item.span(), &format!("invalid `{}`", self.key()), &why))
    }

    fn duration(&self) -> Result<u64> {
        let text = self.item.as_str().or((self.item.as_integer() == Some(0)).then_some("0"));
        let text = text.ok_or_else(|| self.wrong_type("a duration with its unit", r#""100us""#))?;
        duration::parse(text)
            .map_err(|why| self.source.error(self.item.span(), &format!("invalid `{}`", self.key()), &why))
    }

    fn url(&self) -> Result<String> {
        collect_url(self.string()?)
            .map_err(|why| self.source.error(self.item.span(), &format!("invalid `{}`", self.key()), why))
    }

    fn boolean(&self) -> Result<bool> {
        self.item.as_bool().ok_or_else(|| self.wrong_type("a boolean", "true"))
    }

    fn string(&self) -> Result<&'a str> {
        self.item.as_str().ok_or_else(|| self.wrong_type("a string", ""))
    }

    fn non_empty(&self, expected: &str) -> Result<&'a str> {
        let text = self.item.as_str().ok_or_else(|| self.wrong_type(&format!("{expected}, as a string"), ""))?;
        let message = || format!("`{}` must be {expected}, but is empty", self.key());
        Some(text).filter(|text| !text.is_empty()).ok_or_else(|| self.source.error(self.item.span(), &message(), ""))
    }

    fn key(&self) -> &'a str {
        self.key.map_or("", Key::get)
    }

    fn child(&self, key: &str) -> Option<Self> {
        let (key, item) = self.item.as_table_like()?.get_key_value(key)?;
        let parent = format!("{}.{}", self.parent, self.key()).trim_matches('.').to_owned();
        Some(Self { source: self.source, parent, key: Some(key), item })
    }

    fn children(&self) -> Result<Vec<Self>> {
        let table = self.item.as_table_like().ok_or_else(|| self.wrong_type("a table", ""))?;
        Ok(table.iter().filter_map(|(key, _)| self.child(key)).collect())
    }

    fn unknown(&self, known: &[&str]) -> Error {
        let key = self.key();
        let help = match FLAG_SPELLINGS.iter().find(|(flag, _)| *flag == key.replace('_', "-")) {
            Some((_, key)) => format!("did you mean `{key}`?"),
            None if KEYS.contains(&key) => format!("move it above the line [{}]", self.parent),
            None => choices(key, known),
        };
        self.key_error(&format!("unknown key `{key}` in [{}]", self.parent), &help)
    }

    fn wrong_type(&self, expected: &str, example: &str) -> Error {
        let message = format!("`{}` must be {expected}, but is {}", self.key(), a(self.item.type_name()));
        let key = self.key.map(Key::display_repr).unwrap_or_default();
        let help = if example.is_empty() { String::new() } else { format!("write `{key} = {example}`") };
        self.source.error(self.item.span().or(self.key.and_then(Key::span)), &message, &help)
    }

    fn key_error(&self, message: &str, help: &str) -> Error {
        self.source.error(self.key.and_then(Key::span), message, help)
    }
}

fn choices(wrong: &str, known: &[&str]) -> String {
    match nearest(wrong, known.iter().copied()) {
        Some(right) => format!("did you mean `{right}`?"),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}

fn a(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'i']) { "an" } else { "a" })
}
