//! The other files that an ELF file's DWARF may be in: the `.dwo` files or `.dwp` package of split DWARF, and the
//! supplement in which `dwz` collects what several programs share.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashMap;
use gimli::{Dwarf, DwarfPackageSections, DwarfSections, DwoId, LittleEndian, Section, UnitHeader, UnitType};
use object::{Object, ObjectSection};

use super::elf_section::{self, Reader};
use crate::formats::elf::debug_link;
use crate::io::files;
use crate::model::names;

#[derive(Default)]
pub(super) struct Related {
    pub supplement: Option<DwarfSections<Vec<u8>>>,
    package: Option<DwarfPackageSections<Vec<u8>>>,
    objects: Vec<DwarfSections<Vec<u8>>>,
    object_of: HashMap<DwoId, usize>,
    /// Of all the files together.
    pub size: usize,
    /// The files that are needed, and are absent or of another build.
    pub missing: Vec<PathBuf>,
}

impl Related {
    /// `dwarf` is that of `file`. The others are looked for where it says, and beside each of `paths`.
    pub fn find(file: &object::File, dwarf: &Dwarf<Reader>, skeletons: &[UnitHeader<Reader>], paths: &[&Path]) -> Self {
        let mut related = Self::default();
        if let Ok(Some((name, id))) = file.gnu_debugaltlink() {
            let name = PathBuf::from(&*names::from_bytes(name));
            let beside = paths.iter().filter_map(|path| Some(path.canonicalize().ok()?.parent()?.join(&name)));
            let mut candidates = beside.chain(debug_link::installed_path(&debug_link::hexadecimal(id)));
            related.supplement = candidates.find_map(|path| load_supplement(&path, id, &mut related.size).ok());
            related.missing.extend(related.supplement.is_none().then_some(name));
        }
        if !skeletons.is_empty() {
            related.package =
                paths.iter().find_map(|path| load_package(&files::with_suffix(path, ".dwp"), &mut related.size).ok());
        }
        let mut loaded = HashMap::default();
        for unit in skeletons.iter().filter_map(|&header| dwarf.unit(header).ok()) {
            let Some(id) = unit.dwo_id.filter(|&id| related.split_unit(id, dwarf).is_none()) else { continue };
            let text = |text: Reader| PathBuf::from(&*names::from_bytes(&text));
            let name = unit.dwo_name().ok().flatten().and_then(|name| dwarf.attr_string(&unit, name).ok());
            let stated = unit.comp_dir.map(text).unwrap_or_default().join(name.map(text).unwrap_or_default());
            let beside = paths.iter().filter_map(|path| Some(path.with_file_name(stated.file_name()?)));
            let is_found = [stated.clone()].into_iter().chain(beside).any(|path| {
                let position = *loaded.entry(path).or_insert_with_key(|path| {
                    related.objects.push(load_object(path, &mut related.size).ok()?);
                    Some(related.objects.len() - 1)
                });
                related.object_of.extend(position.map(|position| (id, position)));
                related.split_unit(id, dwarf).is_some()
            });
            related.missing.extend((!is_found).then_some(stated));
        }
        related
    }

    /// The unit that a skeleton of `parent` stands for, and the sections that it is in.
    pub fn split_unit<'a>(
        &'a self,
        id: DwoId,
        parent: &Dwarf<Reader<'a>>,
    ) -> Option<(Dwarf<Reader<'a>>, UnitHeader<Reader<'a>>)> {
        let borrow = |bytes: &'a Vec<u8>| Reader::new(bytes, LittleEndian);
        let in_package = |package: &'a DwarfPackageSections<_>| {
            package.borrow(borrow, Reader::new(&[], LittleEndian)).ok()?.find_cu(id, parent).ok()?
        };
        let mut dwarf = self.package.as_ref().and_then(in_package).or_else(|| {
            let mut dwarf = self.objects[*self.object_of.get(&id)?].borrow(borrow);
            dwarf.make_dwo(parent);
            Some(dwarf)
        })?;
        // The line table stays with the skeleton.
        dwarf.debug_line_str = parent.debug_line_str;
        let mut headers = dwarf.units();
        let header = std::iter::from_fn(|| headers.next().ok().flatten()).find(|&header| match header.type_() {
            UnitType::SplitCompilation(own) => own == id,
            UnitType::Compilation => dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)),
            _ => false,
        })?;
        Some((dwarf, header))
    }
}

/// Whether a unit may stand for one in another file. Before version 5, only its first entry would tell.
pub(super) fn may_be_skeleton(dwarf: &Dwarf<Reader>, header: &UnitHeader<Reader>) -> bool {
    matches!(header.type_(), UnitType::Skeleton(_)) || (header.version() < 5 && !dwarf.debug_addr.reader().is_empty())
}

fn load_supplement(path: &Path, build_id: &[u8], size: &mut usize) -> Result<DwarfSections<Vec<u8>>> {
    with_file(path, size, |file, section| {
        ensure!(file.build_id()? == Some(build_id), "it is of another build");
        DwarfSections::load(|id| section(Some(id.name())))
    })
}

fn load_object(path: &Path, size: &mut usize) -> Result<DwarfSections<Vec<u8>>> {
    with_file(path, size, |_, section| DwarfSections::load(|id| section(id.dwo_name())))
}

fn load_package(path: &Path, size: &mut usize) -> Result<DwarfPackageSections<Vec<u8>>> {
    with_file(path, size, |_, section| DwarfPackageSections::load(|id| section(id.dwo_name())))
}

/// Copies of sections are kept rather than the file, since there may be thousands of files.
fn with_file<T>(
    path: &Path,
    size: &mut usize,
    load: impl FnOnce(&object::File, &dyn Fn(Option<&str>) -> Result<Vec<u8>>) -> Result<T>,
) -> Result<T> {
    ensure!(path.is_file(), "it is not a file");
    let bytes = files::map(path)?;
    *size += bytes.len();
    let file = object::File::parse(&bytes[..])?;
    // gcc gives each type unit a section of its own, under the name of the one that holds the functions.
    let last_named = |name: &str| file.sections().filter(|section| section.name() == Ok(name)).last();
    load(&file, &|name| match name.and_then(last_named) {
        Some(section) => Ok(elf_section::contents(&section, bytes.len())?.into_owned()),
        None => Ok(Vec::new()),
    })
}
