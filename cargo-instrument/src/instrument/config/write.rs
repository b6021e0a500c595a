//! Writes a configuration out as a file of its own.

use std::path::{Path, PathBuf, absolute};

use anyhow::Result;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::{Config, FunctionList, Shrink, value_name};
use crate::io::files::{normalised, slashed};

impl Config {
    /// An `[instrument]` table with the keys that were set, for a file in `folder`.
    pub fn to_toml(&self, folder: &Path) -> Result<String> {
        let settings = &self.settings;
        let patterns = |patterns: &Vec<String>| value(Array::from_iter(patterns));
        let path = |path: Option<&Path>| path.map(|path| relative(path, folder).map(value)).transpose();
        let size = |bytes: u64| value(bytes.cast_signed());
        let text = |text: &Option<String>| text.as_ref().map(value);
        let list = match &settings.function_list {
            Some(FunctionList::File(path)) => Some(path.as_path()),
            Some(FunctionList::Inline(_)) | None => None,
        };
        let labels = settings
            .labels
            .as_ref()
            .map(|labels| table(labels.iter().map(|label| (label.name.as_str(), Some(patterns(&label.patterns))))));
        let logger = settings.logger.as_ref();
        let hooks = settings.hooks.as_ref();
        let shrink = &settings.shrink;
        let paths = |paths: &Option<Vec<PathBuf>>| {
            let ways =
                paths.as_ref().map(|paths| paths.iter().map(|path| relative(path, folder)).collect::<Result<Array>>());
            anyhow::Ok(ways.transpose()?.map(value))
        };
        let shrink_keys = [
            ("profile", paths(&shrink.profiles)?),
            ("unused", shrink.unused.map(value_name).map(value)),
            ("by", shrink.by.map(value_name).map(value)),
            ("keep", shrink.keep.as_ref().map(patterns)),
            ("symbols", paths(&shrink.symbols)?),
        ];
        let mut document = DocumentMut::new();
        document["instrument"] = table([
            ("probe", settings.probe.map(value_name).map(value)),
            ("functions", settings.functions.as_ref().map(patterns)),
            ("exclude", settings.exclude.as_ref().map(patterns)),
            ("functions-file", path(list)?),
            ("hot-only", path(settings.hot_only.as_deref())?),
            ("min-size", settings.min_size.map(size)),
            ("labels-in-data", settings.labels_in_data.map(value)),
            ("baseline", path(settings.baseline.as_deref())?),
            ("names", path(settings.names.as_deref())?),
            ("trace-limit", settings.trace_limit.map(size)),
            ("trace-keep", settings.trace_keep.map(value_name).map(value)),
            ("trace-min", settings.trace_min_ns.map(|ns| value(format!("{ns}ns")))),
            ("profile-per", settings.profile_per.map(value_name).map(value)),
            ("embed-names", settings.embed_names.map(value)),
            ("collect-url", text(&settings.collect_url)),
            ("save", settings.save.map(value_name).map(value)),
            ("source-root", path(settings.source_root.as_deref())?),
            ("labels", labels),
            ("shrink", (*shrink != Shrink::default()).then(|| table(shrink_keys))),
            ("logger", logger.map(|it| table([("module", text(&it.module)), ("name", text(&it.name))]))),
            (
                "hooks",
                hooks.map(|it| {
                    table([("module", text(&it.module)), ("enter", text(&it.enter)), ("exit", text(&it.exit))])
                }),
            ),
        ]);
        Ok(document.to_string())
    }
}

fn table<'a>(keys: impl IntoIterator<Item = (&'a str, Option<Item>)>) -> Item {
    Item::Table(Table::from_iter(keys.into_iter().filter_map(|(key, item)| Some((key, item?)))))
}

/// The way from `folder` to `path`, neither of which need exist.
fn relative(path: &Path, folder: &Path) -> Result<String> {
    let (path, folder) = (normalised(&absolute(path)?), normalised(&absolute(folder)?));
    let way = slashed(&pathdiff::diff_paths(&path, folder).unwrap_or(path));
    Ok(if way.is_empty() { ".".to_owned() } else { way })
}
