//! Adds up profiles, ours or LLVM's. They are read one at a time, so that memory holds only the sum and one input.

mod blocks;
pub mod input;
mod module;
mod ours;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use crate::formats::llvm::warnings::Warnings;
use crate::formats::llvm::{self, Encoding, Kind, Profdata};
use crate::formats::profile;
use crate::formats::renames::Renames;
use input::{Content, Input};

pub struct Options {
    pub renames: Renames,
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

/// `on_input` is called as each input is done.
pub fn merge(inputs: &[Input], options: Options, warnings: &mut Warnings, on_input: impl Fn()) -> Result<Merged> {
    let Options { renames, kind, encoding, sparse, mut profdata } = options;
    let (mut ours, mut reader) = (None, profile::Reader::default());
    let mut theirs = kind.map(llvm::Profile::new);
    let mut traces = Vec::new();
    let mut input_encoding = Encoding::Text;
    let mut left_out = 0;
    for Input { weight, file } in inputs {
        let name = file.path.display();
        let Some(content) = file.tolerating(Content::read(&file.path, &mut profdata), &mut warnings.general)? else {
            left_out += 1;
            continue;
        };
        match content {
            Content::Ours => {
                ensure!(theirs.is_none(), "`{name}` is an .iprof profile, which cannot be merged as or with LLVM's");
                let profile = file.tolerating(reader.read(&file.path), &mut warnings.general)?.unwrap_or_default();
                traces.extend(profile.records.iter().any(|record| record.trace.is_some()).then(|| file.path.clone()));
                ours.get_or_insert_with(ours::Sum::default).add(profile, *weight, &renames, warnings);
            }
            Content::Llvm(kind, encoding, text) => {
                ensure!(ours.is_none(), "`{name}` is an LLVM profile, which cannot be merged with .iprof profiles");
                let sum = theirs.get_or_insert_with(|| llvm::Profile::new(kind));
                ensure!(sum.kind() == kind, "`{name}` holds LLVM's {kind}, but {} are being merged", sum.kind());
                sum.add(&text, *weight, &renames, warnings)?;
                if encoding == Encoding::Binary {
                    input_encoding = encoding;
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
                left_out += 1;
            }
        }
        on_input();
    }
    ensure!(left_out < inputs.len(), "none of the profiles can be read");
    if let Some(sum) = ours {
        ensure!(!sparse, "`--sparse` is for LLVM's profiles: an .iprof profile must list what never ran");
        return Ok(Merged::Ours {
            sum: sum.finish(&renames, warnings).context("none of the profiles holds any counts")?,
            traces,
        });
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
