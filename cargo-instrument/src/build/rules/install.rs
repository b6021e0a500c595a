//! Writes generated files into another project's tree without losing its edits. A record beside them holds the hash
//! of each as it was generated, which tells an edited file from one of an earlier release.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::CONFIG;
use crate::io::files;

const RECORD: &str = ".cargo-instrument.json";
const VERSION: u32 = 1;

pub struct File {
    pub name: &'static str,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Written,
    Fresh,
    /// Left as the user edited it.
    Kept,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    files: BTreeMap<String, String>,
}

/// Says what became of each file. If an edited rule would be left behind the others, nothing is written.
pub fn install(folder: &Path, wanted: &[File], force: bool) -> Result<Vec<Change>> {
    let record_path = folder.join(RECORD);
    let mut record = match read_record(&record_path) {
        Err(error) if !force => return Err(error),
        record => record.ok().flatten().unwrap_or(Record { version: VERSION, files: BTreeMap::new() }),
    };

    let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
    for file in wanted {
        let path = folder.join(file.name);
        let (new, recorded) = (hash(&file.text), record.files.get(file.name));
        let present = (path.exists() && !force).then(|| files::read_text(&path)).transpose()?.map(|text| hash(&text));
        changes.push(match present {
            Some(present) if present == new => Change::Fresh,
            Some(present) if Some(&present) != recorded => {
                if recorded != Some(&new) && file.name != CONFIG {
                    conflicts.push(format!("`{}`", path.display()));
                }
                Change::Kept
            }
            _ => Change::Written,
        });
        record.files.insert(file.name.to_owned(), new);
    }
    ensure!(
        conflicts.is_empty(),
        "nothing was written, because your own edits would be overwritten in {}\n  \
         = help: choose another folder, or pass `--force` to replace them",
        conflicts.join(", ")
    );

    std::fs::create_dir_all(folder).with_context(|| format!("cannot create `{}`", folder.display()))?;
    let mut outputs = files::Outputs::default();
    for (file, _) in wanted.iter().zip(&changes).filter(|&(_, &change)| change == Change::Written) {
        outputs.add(&folder.join(file.name), file.text.as_bytes())?;
    }
    outputs.add(&record_path, (serde_json::to_string_pretty(&record)? + "\n").as_bytes())?;
    outputs.commit()?;
    Ok(changes)
}

fn read_record(path: &Path) -> Result<Option<Record>> {
    if !path.exists() {
        return Ok(None);
    }
    let record: Record = serde_json::from_str(&files::read_text(path)?)
        .with_context(|| format!("`{}` is damaged; `--force` writes it and the rules anew", path.display()))?;
    ensure!(
        record.version <= VERSION,
        "`{}` has version {}, from a newer cargo-instrument; upgrade, or pass `--force` to go back",
        path.display(),
        record.version
    );
    Ok(Some(record))
}

/// Git may convert line endings, which is no edit.
fn hash(text: &str) -> String {
    blake3::hash(text.replace("\r\n", "\n").as_bytes()).to_string()
}
