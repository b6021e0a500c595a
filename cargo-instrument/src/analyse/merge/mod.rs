//! Adds up profiles, ours or LLVM's. They are read one at a time, so that memory holds only the sum and one input.

pub mod input;
mod module;
mod ours;

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use crate::formats::llvm::warnings::Warnings;
use crate::formats::llvm::{self, Encoding, Kind, Profdata};
use crate::formats::profile;
use crate::formats::renames::Renames;
use crate::io::shell;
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
    Ours(profile::Profile),
    Llvm(llvm::Profile, Encoding, Profdata),
}

pub fn merge(inputs: &[Input], options: Options) -> Result<Merged> {
    let Options { renames, kind, encoding, sparse, mut profdata } = options;
    let mut warnings = Warnings::default();
    let mut ours = None;
    let mut theirs = kind.map(llvm::Profile::new);
    let mut input_encoding = Encoding::Text;
    let progress = shell::progress("Merging", "profiles", Some(inputs.len() as u64));
    for Input { weight, path } in inputs {
        let name = path.display();
        match Content::read(path, &mut profdata)? {
            Content::Ours => {
                ensure!(theirs.is_none(), "`{name}` is an .iprof profile, which cannot be merged as or with LLVM's");
                ours.get_or_insert_with(ours::Sum::default).add(path, *weight, &renames, &mut warnings)?;
            }
            Content::Llvm(kind, encoding, text) => {
                ensure!(ours.is_none(), "`{name}` is an LLVM profile, which cannot be merged with .iprof profiles");
                let sum = theirs.get_or_insert_with(|| llvm::Profile::new(kind));
                ensure!(sum.kind() == kind, "`{name}` holds LLVM's {kind}, but {} are being merged", sum.kind());
                sum.add_text(text.lines(), *weight, &renames, &mut warnings)?;
                if encoding == Encoding::Binary {
                    input_encoding = encoding;
                }
            }
            // A process that is killed leaves an empty raw profile.
            Content::Other(text) if text.lines().next().is_none() => shell::warn(format_args!("`{name}` is empty")),
            Content::Other(text) => {
                let mut lines = text.lines();
                lines.next();
                bail!(lines.unexpected("a profile: an .iprof file, or LLVM's instrumentation or sample format"));
            }
        }
        progress.inc(1);
    }
    drop(progress);
    warnings.print();
    if let Some(sum) = ours {
        ensure!(!sparse, "`--sparse` is for LLVM's profiles: an .iprof profile must list what never ran");
        return Ok(Merged::Ours(sum.finish().context("none of the profiles holds any counts")?));
    }
    let mut sum = theirs.unwrap_or_else(|| llvm::Profile::new(Kind::Instrumentation));
    if let (true, llvm::Profile::Instrumentation(profile)) = (sparse, &mut sum) {
        profile.make_sparse();
    }
    Ok(Merged::Llvm(sum, encoding.unwrap_or(input_encoding), profdata))
}

impl Merged {
    pub fn write(&mut self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Ours(profile) => Ok(profile.write(out)?),
            Self::Llvm(profile, encoding, profdata) => profile.write(out, *encoding, profdata),
        }
    }
}
