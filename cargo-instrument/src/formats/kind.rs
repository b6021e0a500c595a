//! Tells kinds of file apart by their first bytes.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::profile::layout::MAGIC;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Wasm,
    Elf,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [0, b'a', b's', b'm', ..] => Ok(Self::Wasm),
            [0x7f, b'E', b'L', b'F', ..] => Ok(Self::Elf),
            _ => bail!("{}", refusal(bytes)),
        }
    }
}

/// Says what a file that is neither wasm nor ELF is, and what to do instead.
fn refusal(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => "the file is empty; build it again",
        _ if b"\0asm".starts_with(bytes) || b"\x7fELF".starts_with(bytes) => {
            "the file is truncated within its first bytes; build or copy it again"
        }
        [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
        | [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
        // A Java class has the same magic number, and then a version of 45 or more where this has a count.
        | [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 0..45, ..] => {
            "this is a Mach-O file, for macOS or iOS, and only Linux ELF files and wasm modules can be instrumented; \
             build for a Linux or wasm target"
        }
        [b'M', b'Z', ..] => {
            "this is a PE file, for Windows, and only Linux ELF files and wasm modules can be instrumented; build for \
             a Linux or wasm target"
        }
        _ if bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n") => {
            "this is an archive (a static library or rlib), whose code is not linked yet; link it into an executable \
             or shared library, and instrument that"
        }
        [b'B', b'C', 0xc0, 0xde, ..] => {
            "this is LLVM bitcode; link it into an executable, shared library or wasm module, and instrument that"
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', b'X', ..] => {
            "this is a compressed file; unpack it, and give the wasm module or ELF file inside"
        }
        [b'#', b'!', ..] => "this is a script, not a wasm module or an ELF file; give the program that it starts",
        _ if bytes.starts_with(&MAGIC.to_le_bytes()) => {
            "this is a profile, not a wasm module or an ELF file; `cargo instrument report` shows it"
        }
        _ if bytes.starts_with(b"(module") || bytes.starts_with(b";;") => {
            "this is wasm in its text format; assemble it first, as with `wat2wasm --debug-names`"
        }
        _ if !bytes.iter().take(1024).any(|&byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => {
            "this is a text file, not a wasm module or an ELF file; give the linker's output"
        }
        _ => "this is neither a wasm module nor an ELF file; give the linker's output",
    }
}
