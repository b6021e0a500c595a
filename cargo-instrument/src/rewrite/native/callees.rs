//! Finds the functions that probes call, and how much of their code can be seen. What a probe must save, and whether
//! it must guard against recursion, follows from that.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use object::elf as abi;

use super::bodies::{self, Body};
use super::elf::Import;
use super::instruction::Flow;
use super::isa::Isa;
use super::program::Program;
use super::text::Text;
use crate::model::function::Address;

/// Past this many instructions, a hook is taken to do anything.
const MOST_INSTRUCTIONS: usize = 4000;

#[derive(Clone)]
pub struct Callee {
    pub linkage: Linkage,
    /// The bytes of every instruction that a call can run, by address, if all are known.
    pub code: Option<BTreeMap<Address, Vec<u8>>>,
}

#[derive(Clone, Copy)]
pub enum Linkage {
    Direct(Address),
    /// The word that the loader puts its address in.
    Imported(Address),
}

impl Callee {
    pub fn in_runtime(isa: &dyn Isa, text: &Text, entry: Address) -> Self {
        Self {
            linkage: Linkage::Direct(entry),
            code: reach(isa, entry, usize::MAX, |_| true, |at| text.bytes.get((at - text.start) as usize..)),
        }
    }

    /// The hook that the file defines, or else an import of it into `slot`.
    pub fn hook(program: &Program, name: &str, slot: Address, imports: &mut Vec<Import>) -> Result<Self> {
        let elf = &program.code.elf;
        let mut defined: Vec<_> =
            elf.symbols.iter().filter(|s| s.name == name.as_bytes() && s.section.is_some()).collect();
        if defined.iter().any(|symbol| symbol.binding != abi::STB_LOCAL) {
            defined.retain(|symbol| symbol.binding != abi::STB_LOCAL);
        }
        defined.dedup_by_key(|symbol| symbol.address);
        let code_at =
            |at| elf.code_sections().find(|s| s.range().contains(&at)).map(|s| &s.bytes[(at - s.address) as usize..]);
        match defined[..] {
            [hook] if hook.kind != abi::STT_GNU_IFUNC && code_at(hook.address).is_some() => {
                let is_function = |at| bodies::starting_at(&program.bodies, at).is_some();
                Ok(Self {
                    linkage: Linkage::Direct(hook.address),
                    code: reach(program.code.isa, hook.address, MOST_INSTRUCTIONS, is_function, code_at),
                })
            }
            [_] => bail!("the hook `{name}` is not a plain function: give the name of one"),
            [_, _, ..] => bail!("{} local functions are named `{name}`: make the hook a global one", defined.len()),
            [] if elf.is_static() => bail!(
                "the hook `{name}` is not defined in this static program, which cannot take it from a library: link it \
                 in, with `-Wl,--undefined={name}` to keep the linker from dropping it"
            ),
            [] => {
                imports.push(Import { name: name.to_owned(), slot });
                Ok(Self { linkage: Linkage::Imported(slot), code: None })
            }
        }
    }

    pub fn is(&self, body: &Body) -> bool {
        matches!(self.linkage, Linkage::Direct(entry) if body.contains(entry))
    }

    /// Whether a call might run some of a function's code.
    pub fn may_run(&self, body: &Body) -> bool {
        self.code.as_ref().is_none_or(|code| body.parts.iter().any(|part| code.range(part.clone()).next().is_some()))
    }
}

fn reach<'a>(
    isa: &dyn Isa,
    entry: Address,
    most_instructions: usize,
    is_function: impl Fn(Address) -> bool,
    code_at: impl Fn(Address) -> Option<&'a [u8]>,
) -> Option<BTreeMap<Address, Vec<u8>>> {
    let mut seen = BTreeMap::new();
    let mut pending = vec![entry];
    while let Some(start) = pending.pop() {
        let bytes = code_at(start)?;
        let mut known = true;
        isa.decode(bytes, start, &Default::default(), &mut |instruction| {
            let own = &bytes[(instruction.address - start) as usize..][..instruction.length.into()];
            known = seen.len() < most_instructions
                && match instruction.flow {
                    // A call to a mere label is how a retpoline makes an indirect jump.
                    Flow::Call(target) => target.is_some_and(&is_function),
                    Flow::IndirectJump | Flow::Invalid => false,
                    _ => true,
                };
            let new = seen.insert(instruction.address, own.to_vec()).is_none();
            pending.extend(instruction.target().filter(|_| new));
            known && new && instruction.falls_through()
        });
        if !known {
            return None;
        }
    }
    Some(seen)
}
