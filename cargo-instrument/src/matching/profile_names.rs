//! The names that LLVM's profiles give to functions, and those that a build with profile instrumentation carries.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use anyhow::{Context, Result, ensure};
use gimli::{EndianSlice, LittleEndian, Reader};
use object::{Object, ObjectSection};

use crate::formats::llvm::name_hash;

const NAMES_SECTION: &str = "__llvm_prf_names";
const DATA_SECTION: &str = "__llvm_prf_data";
/// The names may take this many times the bytes that hold them. Real ones take up to about 30.
const MAX_RATIO: u64 = 200;
const MAX_BYTES: u64 = 1 << 30;

/// `symbol`, or `unit;symbol` for a function that was local when it was instrumented.
pub struct ProfileName {
    pub unit: Option<String>,
    pub symbol: String,
    /// The hash of its control flow.
    pub flow: Option<u64>,
}

impl ProfileName {
    pub fn new(name: &str, flow: Option<u64>) -> Self {
        // A demangled Rust name may hold `; `, as in `[u8; 4]`.
        let local = name.rsplit_once(';').filter(|(_, symbol)| !symbol.is_empty() && !symbol.contains([' ', ']']));
        let symbol = local.map_or(name, |(_, symbol)| symbol);
        Self { unit: local.map(|(unit, _)| unit.to_owned()), symbol: symbol.to_owned(), flow }
    }
}

/// The functions that a `-Cprofile-generate` or `-fprofile-generate` build counts. Any other file has none.
pub fn in_elf(bytes: &[u8]) -> Result<Vec<ProfileName>> {
    let file = object::File::parse(bytes)?;
    let section = |name| file.section_by_name(name).map_or(Ok(&[][..]), |section| section.data());
    let names = parse_names(section(NAMES_SECTION)?).with_context(|| format!("its {NAMES_SECTION} is damaged"))?;

    // A record's size depends on the LLVM release, but each opens with the name's hash and then the control flow's.
    let mut flows: HashMap<u64, Option<u64>> = names.iter().map(|name| (name_hash(name), None)).collect();
    for words in section(DATA_SECTION)?.as_chunks().0.windows(2) {
        if let Some(flow) = flows.get_mut(&u64::from_le_bytes(words[0])) {
            *flow = Some(u64::from_le_bytes(words[1]));
        }
    }
    Ok(names.iter().map(|name| ProfileName::new(name, flows[&name_hash(name)])).collect())
}

/// Each object file adds a block: the names' length, their length under zlib or 0, and the names with 0x01 between.
pub fn parse_names(section: &[u8]) -> Result<BTreeSet<String>> {
    let mut allowance = (section.len() as u64 * MAX_RATIO).clamp(16 << 20, MAX_BYTES);
    let mut rest = EndianSlice::new(section, LittleEndian);
    let mut names = BTreeSet::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest.skip(start)?;
        let (length, compressed) = (rest.read_uleb128()?, rest.read_uleb128()?);
        allowance = allowance.checked_sub(length).context("the names expand past the limit")?;
        let stored = rest.split(usize::try_from(if compressed == 0 { length } else { compressed })?)?.slice();
        let mut block = Vec::new();
        match compressed {
            0 => block.extend(stored),
            _ => drop(flate2::read::ZlibDecoder::new(stored).take(length).read_to_end(&mut block)?),
        }
        ensure!(block.len() as u64 == length, "a block of names is shorter than it says");
        names.extend(String::from_utf8_lossy(&block).split_terminator('\u{1}').map(str::to_owned));
    }
    Ok(names)
}
