//! Finds out whether debug information changed the code. Compilers aim not to let it, and do not always succeed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};

use super::artifact::Artifact;
use super::build::CargoBuild;
use super::linked;
use crate::formats::kind::Format;
use crate::io::files::{self, relative};
use crate::io::message::Message;
use crate::model::function::Function;
use crate::rewrite;

const FUNCTION_ALIGNMENT: u64 = 16;

impl CargoBuild {
    /// What to tell the user, if this build has debug information that their own lacks.
    pub fn compare_with_users_build(&self) -> Vec<Message> {
        let (mut messages, mut unchecked) = (Vec::new(), false);
        let ships =
            |artifact: &&Artifact| self.variant.dwarf && !self.variant.dead_code && !artifact.message.profile.test;
        for artifact in self.artifacts.iter().filter(ships) {
            let original = self.project.layout.original(&artifact.relative);
            let shown = relative(&original).display();
            match self.users_build(artifact).and_then(|theirs| difference(&artifact.input, &theirs)) {
                None => unchecked = true,
                Some(Ok(alike)) => messages.push(Message::Status("Compared", format!("the code {alike} as in `{shown}`"))),
                Some(Err(difference)) => messages.push(Message::Warning(format!(
                    "debug information changed the code: compared with `{shown}`, {difference}\n  \
                     = help: to measure exactly what ships, set `debug = \"limited\"` in [profile.{}] and strip afterwards",
                    self.project.profile
                ))),
            }
        }
        if unchecked {
            let note = "`lines` adds debug information, which can change the code slightly; \
                        after the same `cargo build`, the two are compared";
            messages.push(Message::Note(note.to_owned()));
        }
        messages
    }

    /// The file that cargo's own build made of the same sources and settings, if there is one.
    fn users_build(&self, artifact: &Artifact) -> Option<PathBuf> {
        let (layout, input) = (&self.project.layout, &artifact.input);
        let identity = |path: &Path| path.metadata().ok().and_then(|it| Some((it.len(), it.modified().ok()?)));
        // Cargo links an artifact from a file whose name holds a hash of the settings, which a wrapper does not change.
        let folder = input.parent()?;
        let folder = if artifact.message.target.is_example() { folder.to_owned() } else { folder.join("deps") };
        let mut candidates = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
        let hashed = candidates.find(|file| file != input && identity(file) == identity(input))?;
        let theirs = layout.intermediates.join(hashed.strip_prefix(layout.private_target(self.variant)).ok()?);

        let (_, built) = identity(&theirs)?;
        let rule = std::fs::read_to_string(input.with_extension("d")).ok()?.replace("\\ ", "\0");
        let mut sources = rule.split_whitespace().skip(1).map(|source| PathBuf::from(source.replace('\0', " ")));
        // A build script's output was made anew for our build.
        let is_older = |source: PathBuf| {
            source.starts_with(&layout.target) || identity(&source).is_some_and(|(_, edited)| edited <= built)
        };
        sources.all(is_older).then_some(theirs)
    }
}

/// How the code is alike, or how it differs. `None` means that the files cannot be compared.
///
/// With debug information, the C `main` that rustc writes also reads a byte of the scripts for gdb, so that the linker
/// keeps them. That does not count.
fn difference(ours: &Path, theirs: &Path) -> Option<Result<&'static str, String>> {
    let is_stripped = linked::is_stripped(theirs);
    let (ours, theirs) = (files::map(ours).ok()?, files::map(theirs).ok()?);
    if is_stripped && Format::of(&theirs).ok()? == Format::Elf {
        let size = |bytes| {
            Some(
                object::read::elf::ElfFile64::<object::Endianness>::parse(bytes).ok()?.section_by_name(".text")?.size(),
            )
        };
        let (ours, theirs) = (size(&ours[..])?, size(&theirs[..])?);
        return Some(if ours.abs_diff(theirs) <= FUNCTION_ALIGNMENT {
            Ok("has the same size")
        } else {
            Err(format!("it has {ours} bytes in place of {theirs}"))
        });
    }
    // A shape leaves out addresses, which move with the length of any path that is compiled in.
    let hashes = |bytes| {
        let artifact = rewrite::Artifact::open(Format::of(bytes).ok()?, bytes, None).ok()?;
        let shapes = artifact.functions().ok()?.into_iter().zip(artifact.shapes().ok()?);
        let is_c_main = |function: &Function| function.symbol == "main" || function.symbol == "__main_void";
        Some(Vec::from_iter(shapes.filter(|(function, _)| !is_c_main(function)).map(|(_, shape)| shape.hash)))
    };
    let (ours, theirs) = rayon::join(|| hashes(&ours), || hashes(&theirs));
    let (ours, mut surplus) = (ours?, HashMap::<u64, isize>::new());
    ours.iter().for_each(|&hash| *surplus.entry(hash).or_default() += 1);
    theirs?.iter().for_each(|&hash| *surplus.entry(hash).or_default() -= 1);
    let [new, gone] = [1, -1].map(|sign| surplus.values().map(|count| (sign * count).max(0)).sum::<isize>());
    Some(if new + gone == 0 {
        Ok("is the same")
    } else {
        Err(format!("{} of {} functions differ", new.max(gone), ours.len()))
    })
}
