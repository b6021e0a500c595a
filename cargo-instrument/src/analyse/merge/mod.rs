//! Adds up profiles, ours or LLVM's. They are read one at a time, so that memory holds only the sum and one input.

mod blocks;
pub mod input;
mod module;
mod nameless;
mod ours;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::analyse::late_names::LateNames;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::llvm::{self, Encoding, Kind, Profdata};
use crate::formats::profile::{self, Found};
use crate::formats::renames::Renames;
use input::{Content, Input};

pub struct Options {
    pub renames: Renames,
    pub names: LateNames,
    /// The kind of LLVM profile that the user said the inputs are.
    pub kind: Option<Kind>,
    pub encoding: Option<Encoding>,
    pub sparse: bool,
    pub profdata: Profdata,
}

/// The sum of the inputs, ready to be written.
pub enum Merged {
    /// `traces` are the inputs whose times the sum lacks.
    Ours {
        sum: profile::Profile,
        traces: Vec<PathBuf>,
    },
    Llvm(llvm::Profile, Encoding, Profdata),
}

/// Gives the sum and the number of files. `on_input` is called as each is done.
pub fn merge(
    inputs: &[Input],
    output: &Path,
    options: Options,
    warnings: &mut Warnings,
    on_input: impl Fn(),
) -> Result<(Merged, usize)> {
    let is_wanted = |file: &Path| input::is_wanted(file, output);
    let paths = Vec::from_iter(inputs.iter().map(|input| &input.path));
    let mut merger = Merger {
        reader: profile::Reader::of_wanted(&paths, &is_wanted, options.names.maps(), &mut warnings.general),
        ours: None,
        theirs: options.kind.map(llvm::Profile::new),
        traces: Vec::new(),
        input_encoding: Encoding::Text,
        left_out: 0,
        options,
    };
    let (mut count, mut of_folders) = (0, Vec::new());
    for input in inputs {
        let add = |file, _: &mut _| merger.add(&file, input.weight, warnings).map(|()| on_input());
        count += input.walk(&is_wanted, &mut of_folders, add)?;
        warnings.general.append(&mut of_folders);
    }
    ensure!(merger.left_out < count, "none of the profiles can be read");
    Ok((merger.finish(warnings)?, count))
}

struct Merger {
    options: Options,
    reader: profile::Reader,
    ours: Option<ours::Sum>,
    theirs: Option<llvm::Profile>,
    traces: Vec<PathBuf>,
    input_encoding: Encoding,
    left_out: usize,
}

impl Merger {
    fn add(&mut self, file: &Found, weight: u64, warnings: &mut Warnings) -> Result<()> {
        let Self { options: Options { renames, profdata, names, .. }, ours, theirs, .. } = self;
        let name = file.path.display();
        let Some(content) = file.tolerating(Content::read(&file.path, profdata), &mut warnings.general)? else {
            self.left_out += 1;
            return Ok(());
        };
        match content {
            Content::Ours => {
                ensure!(theirs.is_none(), "`{name}` is an .iprof profile, which cannot be merged as or with LLVM's");
                let mut profile =
                    file.tolerating(self.reader.read(&file.path), &mut warnings.general)?.unwrap_or_default();
                for record in &mut profile.records {
                    record.catalog = names.apply(&record.catalog)?;
                }
                let mut records = profile.records.iter().chain(profile.nameless.iter().map(|(_, record)| record));
                self.traces.extend(records.any(|record| record.trace.is_some()).then(|| file.path.clone()));
                ours.get_or_insert_with(ours::Sum::default).add(profile, weight, renames, warnings);
            }
            Content::Llvm(kind, encoding, text) => {
                ensure!(ours.is_none(), "`{name}` is an LLVM profile, which cannot be merged with .iprof profiles");
                let sum = theirs.get_or_insert_with(|| llvm::Profile::new(kind));
                ensure!(sum.kind() == kind, "`{name}` holds LLVM's {kind}, but {} are being merged", sum.kind());
                sum.add(&text, weight, renames, warnings)?;
                if encoding == Encoding::Binary {
                    self.input_encoding = encoding;
                }
            }
            // A process that is killed leaves an empty raw profile.
            Content::Other(text) if text.lines().next().is_none() => {
                warnings.general.push(format!("`{name}` is empty"))
            }
            Content::Other(text) => {
                let mut lines = text.lines();
                lines.next();
                let error =
                    anyhow!(lines.unexpected("a profile: an .iprof file, or LLVM's instrumentation or sample format"));
                file.tolerating::<()>(Err(error), &mut warnings.general)?;
                self.left_out += 1;
            }
        }
        Ok(())
    }

    fn finish(self, warnings: &mut Warnings) -> Result<Merged> {
        let Self { options, reader, ours, theirs, traces, input_encoding, .. } = self;
        let Options { renames, encoding, sparse, profdata, names, .. } = options;
        names.finish(&mut warnings.general)?;
        if let Some(sum) = ours {
            ensure!(!sparse, "`--sparse` is for LLVM's profiles: an .iprof profile must list what never ran");
            let sum = sum.finish(&renames, warnings).context("none of the profiles holds any counts")?;
            return Ok(Merged::Ours { sum: profile::Profile { visits: reader.into_visits(), ..sum }, traces });
        }
        let mut sum = theirs.unwrap_or_else(|| llvm::Profile::new(Kind::Instrumentation));
        if let (true, llvm::Profile::Instrumentation(profile)) = (sparse, &mut sum) {
            profile.make_sparse();
        }
        let encoding = encoding.unwrap_or(input_encoding);
        if let llvm::Profile::Sample(profile) = &mut sum {
            profile.finish(encoding, warnings);
        }
        Ok(Merged::Llvm(sum, encoding, profdata))
    }
}

impl Merged {
    pub fn traces(&self) -> &[PathBuf] {
        match self {
            Self::Ours { traces, .. } => traces,
            Self::Llvm(..) => &[],
        }
    }

    pub fn write(&mut self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Ours { sum, .. } => Ok(sum.write(out)?),
            Self::Llvm(profile, encoding, profdata) => profile.write(out, *encoding, profdata),
        }
    }
}
