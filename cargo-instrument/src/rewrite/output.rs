//! Recognises what a rewriter wrote, for whoever is to start it.

use anyhow::Result;

use super::{native, wasm};
use crate::formats::elf::Elf;
use crate::formats::kind::Format;
use crate::formats::wasm::Outline;
use crate::formats::wasm::component::{Component, is_component};

/// `saves` says that it writes its own profile, as a native file always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Native,
    Module { saves: bool },
    Component { saves: bool, is_command: bool },
}

impl Output {
    /// `None` for an artifact that is not instrumented.
    pub fn of(bytes: &[u8]) -> Result<Option<Self>> {
        Ok(match Format::of(bytes)? {
            Format::Elf => Elf::parse(bytes)?.section(native::ADDED_CODE).map(|_| Self::Native),
            Format::Wasm if is_component(bytes) => {
                let component = Component::read(bytes)?;
                let saves = component.modules.iter().any(|module| wasm::saves(&module.outline));
                let is_command = wasm::component::is_command(&component);
                wasm::component::is_instrumented(&component).then_some(Self::Component { saves, is_command })
            }
            Format::Wasm => {
                let module = Outline::read(bytes)?;
                wasm::is_instrumented(&module).then(|| Self::Module { saves: wasm::saves(&module) })
            }
        })
    }
}
