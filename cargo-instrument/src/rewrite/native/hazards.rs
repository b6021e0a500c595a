//! Recognises programs and functions that no patch can be safe in, however well their code is understood.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use object::elf as abi;

use super::bodies::Body;
use super::elf::ADDED_CODE;
use crate::formats::elf::Elf;
use crate::model::function::Address;
use crate::model::probe::Probe;

/// Refuses a whole file.
pub fn check_file(elf: &Elf) -> Result<()> {
    ensure!(elf.section(ADDED_CODE).is_none(), "this ELF file is already instrumented: give the original build");
    let is_go =
        [".gopclntab", ".data.rel.ro.gopclntab", ".note.go.buildid"].iter().any(|name| elf.section(name).is_some())
            || elf.symbols.iter().any(|symbol| symbol.name == b"runtime.pclntab");
    ensure!(
        !is_go,
        "this is a Go program, whose runtime looks up its own code addresses and moves its stacks, so it cannot be \
         rewritten safely: use `go build -cover` or pprof, or build it for wasm"
    );
    let flags = elf.dynamic.value(abi::DT_FLAGS).unwrap_or(0);
    ensure!(
        elf.dynamic.value(abi::DT_TEXTREL).is_none() && flags & abi::DF_TEXTREL.0 == 0,
        "the loader writes into this ELF file's code (it has text relocations): compile it with `-fPIC`"
    );
    let is_loader =
        elf.is_library() && elf.dynamic.symbols.iter().any(|s| s.name == b"_r_debug" && s.section.is_some());
    ensure!(!is_loader, "this is the dynamic loader, which cannot be instrumented: give a program or a library");
    Ok(())
}

/// Reasons to skip single functions.
pub struct Hazards {
    probe: Probe,
    resolvers: HashSet<Address>,
    entry: Option<Address>,
    has_v8_builtins: bool,
    is_static: bool,
    holds_libc: bool,
}

impl Hazards {
    pub fn of(elf: &Elf, probe: Probe) -> Self {
        Self {
            probe,
            resolvers: elf.resolvers().collect(),
            entry: elf.is_program().then(|| elf.entry()),
            has_v8_builtins: elf.symbols.iter().any(|symbol| symbol.name.starts_with(b"v8_Default_embedded_blob_code")),
            is_static: elf.is_static(),
            holds_libc: elf.holds_libc(),
        }
    }

    pub fn reason(&self, body: &Body) -> Option<&'static str> {
        let calls_hooks = matches!(self.probe, Probe::Log | Probe::Hooks);
        let has_exits = matches!(self.probe, Probe::Hooks | Probe::Trace | Probe::Time);
        if self.has_v8_builtins && body.names.iter().any(|name| name.starts_with(b"Builtins_")) {
            Some("it is a V8 builtin, which the engine copies elsewhere and finds by its address")
        } else if body.names.iter().any(|name| name.starts_with(b"__xray_") || name.starts_with(b"__morestack")) {
            Some("it changes code or stacks while the program runs")
        } else if calls_hooks && self.resolvers.contains(&body.entry) {
            Some("it is an ifunc resolver, which runs before hooks can be called")
        } else if has_exits && self.entry == Some(body.entry) {
            Some("it has no caller to return to")
        } else if calls_hooks
            && self.holds_libc
            && ["start_thread", "__ctype_init"].iter().any(|name| body.is_named(name))
        {
            Some("it runs in a new thread before hooks can use the C library")
        } else if calls_hooks
            && self.is_static
            && ["__libc_csu_init", "__libc_start_init"].iter().any(|n| body.is_named(n))
        {
            Some("it starts before hooks can be called")
        } else {
            body.flaw
        }
    }
}
