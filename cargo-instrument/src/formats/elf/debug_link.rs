//! What ties a stripped file to its debug file: the build id, `.gnu_debuglink`, and MiniDebugInfo.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use object::elf as abi;
use serde::{Deserialize, Serialize};

use super::tables::string_at;
use super::{Elf, Symbol};

/// Where distributions install debug files.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// MiniDebugInfo may expand to this many times the size of its file. Real ones stay below one.
const EXPANSION_LIMIT: u64 = 64;

/// What a debug file must have, to be that of one build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DebugId {
    /// In hexadecimal.
    BuildId(String),
    /// The CRC-32 of the whole debug file.
    Checksum(u32),
    /// A hash of the addresses and sizes of the loaded sections. Two builds can share it.
    Layout(String),
}

impl DebugId {
    /// Refuses a debug file of another build.
    pub fn check(&self, debug: &Elf) -> Result<()> {
        const OTHER: &str = "it is not of the same build";
        match self {
            Self::BuildId(id) => {
                let theirs = debug.build_id().unwrap_or_else(|| "missing".to_owned());
                ensure!(theirs == *id, "{OTHER}: its build id is {theirs}, and should be {id}");
            }
            Self::Checksum(expected) => {
                let mut checksum = flate2::Crc::new();
                checksum.update(debug.bytes);
                ensure!(checksum.sum() == *expected, "{OTHER}: its checksum is not the one in `.gnu_debuglink`");
            }
            Self::Layout(hash) => ensure!(debug.layout() == *hash, "{OTHER}: its sections have other sizes"),
        }
        Ok(())
    }
}

/// The path at which a distribution installs the debug file with a build id.
pub fn installed_path(build_id: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(2)?;
    Some(Path::new(DEBUG_FOLDER).join(format!(".build-id/{first}/{rest}.debug")))
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'a> Elf<'a> {
    /// Reads a file that may have symbols and DWARF alone.
    pub fn parse_debug_file(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&abi::ELFMAG), "it is not an ELF file: give a debug file or an unstripped copy");
        let debug = Self::parse_headers(bytes)?;
        ensure!(!debug.symbols.is_empty() || debug.has_dwarf(), "it has neither symbols nor DWARF");
        Ok(debug)
    }

    pub fn build_id(&self) -> Option<String> {
        Some(hexadecimal(&self.bytes[self.build_id_range()?]))
    }

    /// The name of its debug file, and that file's checksum.
    pub fn debug_link(&self) -> Option<(&'a str, u32)> {
        let link = self.section(".gnu_debuglink")?.bytes;
        Some((str::from_utf8(string_at(link, 0)).ok()?, u32::from_le_bytes(*link.last_chunk()?)))
    }

    /// The surest way that it has to recognise its debug file.
    pub fn debug_id(&self) -> DebugId {
        let by_link = || self.debug_link().map(|(_, checksum)| DebugId::Checksum(checksum));
        self.build_id().map(DebugId::BuildId).or_else(by_link).unwrap_or_else(|| DebugId::Layout(self.layout()))
    }

    fn layout(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for section in self.sections.iter().filter(|section| section.has(abi::SHF_ALLOC) && section.size != 0) {
            hasher.update(&section.address.0.to_le_bytes()).update(&section.size.to_le_bytes());
        }
        hexadecimal(&hasher.finalize().as_bytes()[..8])
    }

    pub fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| self.section(name).is_some_and(|it| !it.bytes.is_empty()))
    }

    /// Whether its symbols name its local functions too. `strip` removes those, and so does `ld -x`.
    pub fn has_local_symbols(&self) -> bool {
        self.symbols.iter().any(|symbol| {
            let in_code = symbol.section.is_some_and(|index| self.sections[index].has(abi::SHF_EXECINSTR));
            let is_name = symbol.kind != abi::STT_SECTION && !symbol.name.starts_with(b"$");
            symbol.binding == abi::STB_LOCAL && in_code && is_name
        })
    }

    /// The ELF file in `.gnu_debugdata`, which has the function symbols that `.dynsym` lacks.
    pub fn mini_debug_info(&self) -> Result<Option<Vec<u8>>> {
        let Some(section) = self.section(".gnu_debugdata") else { return Ok(None) };
        let (mut file, limit) = (Vec::new(), EXPANSION_LIMIT * self.bytes.len() as u64);
        let mut reader = lzma_rust2::XzReader::new(section.bytes, false).take(limit);
        reader.read_to_end(&mut file).context("it is not valid xz")?;
        ensure!((file.len() as u64) < limit, "it expands to more than {EXPANSION_LIMIT} times the file's size");
        Ok(Some(file))
    }

    /// Takes the symbols of its debug file, and keeps those of its own that the debug file lacks.
    pub fn add_symbols_of(&mut self, debug: &Elf<'a>) {
        // The two files may number their sections differently.
        let own_section = |index| {
            let theirs: &super::Section = &debug.sections[index];
            self.sections.position(|own| own.name == theirs.name && own.address == theirs.address)
        };
        let sections: index_vec::IndexVec<super::SectionIndex, _> = debug.sections.indices().map(own_section).collect();
        let theirs = debug
            .symbols
            .iter()
            .map(|symbol| Symbol { section: symbol.section.and_then(|it| sections[it]), ..*symbol });
        let known: HashSet<_> =
            debug.symbols.iter().map(|symbol| (symbol.address, symbol.unversioned_name())).collect();
        let own = self.symbols.iter().filter(|symbol| !known.contains(&(symbol.address, symbol.unversioned_name())));
        self.symbols = theirs.chain(own.copied()).collect();
    }
}
