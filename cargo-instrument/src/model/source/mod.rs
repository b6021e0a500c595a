//! The functions that the user wrote, and which bytes of code came from which of them.
//!
//! A [`SourceFunction`] has an [`Instance`] for each set of generic arguments. An instance has a [`CodeCopy`] for each
//! place where its code ended up: in a function of its own, or inlined into another copy. The function of the artifact
//! that holds a copy is its *host*. [`Span`]s divide a host's bytes among its copies and their lines.

pub mod builder;
pub mod paths;
mod selected;
mod vtables;

use index_vec::IndexVec;

use super::blocks::Block;
use super::function::{Address, FunctionId};

index_vec::define_index_type! { pub struct FileId = u32; }
index_vec::define_index_type! { pub struct SourceFunctionId = u32; }
index_vec::define_index_type! { pub struct InstanceId = u32; }
index_vec::define_index_type! { pub struct CopyId = u32; }

/// The most copies that lie one within the other. Deeper code is taken to be its caller's.
pub const MAX_DEPTH: usize = 256;

/// Every host has at least one copy that is not inlined, even without debug information.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The folder that relative paths started from when the artifact was built, if that is known.
    pub root: Option<String>,
    pub files: IndexVec<FileId, SourceFile>,
    pub functions: IndexVec<SourceFunctionId, SourceFunction>,
    pub instances: IndexVec<InstanceId, Instance>,
    /// In order of host. A copy comes after the one that it is inlined into.
    pub copies: IndexVec<CopyId, CodeCopy>,
    /// In order of host, and then of address. Those of one host do not overlap.
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// Relative to the root if it is below that.
    pub path: String,
    /// The [`SourceFile::hash_of`] its text when the artifact was instrumented, if it is below the root and was there.
    pub hash: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub file: FileId,
    /// From 1.
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    /// Without generic arguments.
    pub name: String,
    pub declared: Option<Line>,
    /// `None` if it is not selected, and is here only as a caller or callee of one that is.
    pub label: Option<String>,
}

/// One that has no copy was optimised away altogether, so nothing shows whether it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub function: SourceFunctionId,
    /// With its generic arguments.
    pub name: String,
    /// The linkage name, or for a function without one its plain name.
    pub symbol: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeCopy {
    pub instance: InstanceId,
    /// It need not be instrumented. The copy then has no spans, and nothing shows whether it ran.
    pub host: FunctionId,
    /// `None` for the host's own code.
    pub call: Option<InlinedCall>,
    /// Where it starts. `None` if no instruction is left of it, or if it is a part that was split off a function.
    pub entry: Option<Address>,
    /// Whether the compiler or linker gave the host's code to several source functions, as they compiled alike. If that
    /// code ran, nothing shows for which of them. Only one of them has the spans.
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub caller: CopyId,
    pub line: Option<Line>,
    /// Tells apart the calls and blocks of one line, for sample profiles.
    pub discriminator: u32,
}

/// Adjacent bytes of code from one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Counted as [`Block::address`] is.
    pub address: Address,
    pub size: u32,
    /// The innermost one.
    pub copy: CopyId,
    pub line: Option<Line>,
    pub discriminator: u32,
    /// Whether the line table marks it as a statement, which is where a debugger would stop for the line.
    pub is_statement: bool,
}

impl SourceFile {
    /// Line endings do not count, as a checkout may change them.
    pub fn hash_of(text: &[u8]) -> u64 {
        let mut hasher = blake3::Hasher::new();
        text.split(|&byte| byte == b'\r').for_each(|part| _ = hasher.update(part));
        u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

impl Span {
    /// Code of a copy that has no line.
    pub fn unlined(address: Address, size: u32, copy: CopyId) -> Self {
        Self { address, size, copy, line: None, discriminator: 0, is_statement: false }
    }

    pub fn end(&self) -> Address {
        self.address + u64::from(self.size)
    }
}

impl Source {
    pub fn function_of(&self, copy: CopyId) -> SourceFunctionId {
        self.instances[self.copies[copy].instance].function
    }

    /// The copy of a host's own code, unless the function is no host.
    pub fn own_copy(&self, host: FunctionId) -> Option<CopyId> {
        let first = CopyId::new(self.copies.raw.partition_point(|copy| copy.host < host));
        self.copies.get(first).filter(|copy| copy.host == host).map(|_| first)
    }

    /// For each copy, the innermost selected one that holds it, which may be itself. Its bytes count under that label.
    pub fn owners(&self) -> IndexVec<CopyId, Option<CopyId>> {
        let mut owners = IndexVec::<CopyId, _>::with_capacity(self.copies.len());
        for (id, copy) in self.copies.iter_enumerated() {
            let is_selected = self.functions[self.function_of(id)].label.is_some();
            owners.push(if is_selected { Some(id) } else { copy.call.and_then(|call| owners[call.caller]) });
        }
        owners
    }

    /// Divides all of a block's bytes into spans. Those that nothing describes are the host's own, and have no line.
    pub fn spans_in(&self, block: &Block) -> impl Iterator<Item = Span> {
        let (host, mut next, end) = (block.function, block.address, block.range().end);
        let first = self.spans.partition_point(|span| (self.copies[span.copy].host, span.end()) <= (host, next));
        let mut rest = &self.spans[first..];
        std::iter::from_fn(move || {
            if next >= end {
                return None;
            }
            let ahead = rest.first().filter(|span| self.copies[span.copy].host == host);
            let span = match ahead {
                Some(span) if span.address <= next => {
                    rest = &rest[1..];
                    Span { address: next, size: (span.end().min(end) - next) as u32, ..*span }
                }
                _ => {
                    let size = ahead.map_or(end, |span| span.address.min(end)) - next;
                    Span::unlined(next, size as u32, self.own_copy(host)?)
                }
            };
            next = span.end();
            Some(span)
        })
    }
}
