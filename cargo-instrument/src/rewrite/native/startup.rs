//! Finds the moments at which the runtime starts: the profile is created as early as possible, and hooks are turned
//! on once the C library can run them.

use anyhow::Result;
use object::elf as abi;

use super::elf::Image;
use super::text::Text;
use crate::formats::elf::Elf;
use crate::model::function::Address;

/// A routine that calls the runtime with every argument register preserved, then goes on to the input's own code.
#[derive(Clone, Copy)]
pub struct Startup {
    pub caller: Caller,
    /// `__instrument_start`, if the routine is to call it.
    pub start: Option<Address>,
    /// `__instrument_ready`, likewise.
    pub ready: Option<Address>,
    /// The input's own code, which it jumps to at the end. Without any, it returns.
    pub then: Option<Address>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// The stack holds `argc`, the arguments and the environment, and no return address.
    Kernel,
    /// The arguments are `argc`, `argv` and the environment.
    Glibc,
    Other,
}

/// Returns false if a library has no initialiser to start from.
pub fn install(
    elf: &Elf,
    emit_routine: impl Fn(&Startup, &mut Text) -> Result<()>,
    start: Option<Address>,
    ready: Option<Address>,
    text: &mut Text,
    image: &mut Image,
) -> Result<bool> {
    let mut emit = |startup: Startup| -> Result<Address> {
        let address = text.align(16);
        emit_routine(&startup, text)?;
        text.end_routine(b"__instrument_startup", address);
        Ok(address)
    };
    let initialiser = first_initialiser(elf);
    if elf.is_program() {
        // A static program relocates itself and sets up its threads between its entry and its initialisers.
        let later = initialiser.filter(|_| elf.is_static() && ready.is_some());
        let now = ready.filter(|_| later.is_none());
        image.set_entry(emit(Startup { caller: Caller::Kernel, start, ready: now, then: Some(elf.entry()) })?);
        if let Some((slot, function)) = later {
            image.set_pointer(
                slot,
                emit(Startup { caller: Caller::Other, start: None, ready, then: Some(function) })?,
            )?;
        }
    }
    if elf.is_library() {
        let caller = if elf.uses_glibc() { Caller::Glibc } else { Caller::Other };
        // On AArch64 only glibc calls `DT_INIT`. musl does not.
        let may_ignore_the_tag = elf.machine() == abi::EM_AARCH64 && !elf.uses_glibc();
        let has_tag = elf.dynamic.has_room_for(abi::DT_INIT);
        if has_tag {
            let then = elf.dynamic.value(abi::DT_INIT).map(Address);
            image.set_tag(abi::DT_INIT, emit(Startup { caller, start, ready, then })?);
        }
        match initialiser {
            _ if has_tag && !may_ignore_the_tag => {}
            Some((slot, function)) => {
                image.set_pointer(slot, emit(Startup { caller, start, ready, then: Some(function) })?)?;
            }
            // A library that needs no other may be for either C library.
            None => return Ok(elf.is_program() || (has_tag && elf.needed_libraries().next().is_none())),
        }
    }
    Ok(true)
}

/// The first entry of the arrays of initialisers: its address, and the function that it points to.
fn first_initialiser(elf: &Elf) -> Option<(Address, Address)> {
    let mut arrays =
        [abi::SHT_PREINIT_ARRAY, abi::SHT_INIT_ARRAY].into_iter().filter_map(|kind| elf.section_of_kind(kind));
    let slot = arrays.find(|array| array.size != 0)?.address;
    Some((slot, elf.pointer_at(slot)?))
}

impl Elf<'_> {
    /// Whether the C library's own code is in this file.
    pub fn holds_libc(&self) -> bool {
        self.symbols.iter().any(|symbol| symbol.name == b"__libc_start_main" && symbol.section.is_some())
    }
}

/// Whether some C library sets up the thread pointer.
pub fn has_thread_pointer(elf: &Elf) -> bool {
    !elf.is_static() || (first_initialiser(elf).is_some() && elf.holds_libc())
}
