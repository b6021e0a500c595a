//! Makes the counts of a component's core instances readable from outside it.
//!
//! Each nested component exports a reader for each counted instance in it. In the outermost one, an added core module,
//! the collector, adds them all up and lays them out as a profile.

use std::fmt::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use wasm_encoder::{ComponentSectionId, ConstExpr, DataSection, Section};

use super::append;
use crate::formats::wasm::Outline;
use crate::formats::wasm::component::{Component, Scope};

/// `func() -> list<u8>`, the bytes of a profile.
pub const PROFILE: &str = "instrument-profile";
/// The core function behind it.
pub const CORE_PROFILE: &str = "__instrument_profile";

/// Nesting multiplies instances, and every counter is asked of each.
const MAX_INSTANCES: usize = 1_000;
/// In the collector's memory: the profile's address and length, and then the profile. What is before them is the saver's.
const LIST: usize = 4096;
const HEAD: usize = LIST + 8;

/// Which of the profile's counters are a module's.
#[derive(Clone)]
pub struct Share {
    pub calls: Range<u32>,
    pub blocks: Range<u32>,
}

/// A counted instance of a module, as one scope reaches it.
#[derive(Clone, Copy)]
struct Reader {
    module: usize,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    CoreInstance(u32),
    /// One of the readers that an instance of a component exports.
    Nested {
        instance: u32,
        position: usize,
    },
}

pub struct Collector<'a> {
    /// For each of the component's modules that has counters.
    pub shares: &'a [Option<Share>],
    /// The export by which each module gives any of the profile's counters.
    pub marker: &'a str,
    /// All of the profile but its counters, and how many of those there are.
    pub head: &'a [u8],
    pub counters: u32,
}

impl Collector<'_> {
    /// The sections to put at the end of each scope.
    pub fn sections(&self, component: &Component) -> Result<Vec<Vec<u8>>> {
        let (mut readers, mut sections) = (Vec::<Vec<Reader>>::new(), Vec::new());
        for scope in &component.scopes {
            let own = scope.module_instances().filter(|&(_, module)| self.shares[module].is_some());
            let own = own.map(|(instance, module)| Reader { module, way: Way::CoreInstance(instance) });
            let nested = scope.component_instances().flat_map(|(instance, inner)| {
                let reader = move |(position, &it)| Reader { way: Way::Nested { instance, position }, ..it };
                readers[inner].iter().enumerate().map(reader)
            });
            let found = Vec::from_iter(own.chain(nested).take(MAX_INSTANCES + 1));
            ensure!(
                found.len() <= MAX_INSTANCES,
                "this wasm component makes more than {MAX_INSTANCES} instances of the selected modules, the limit"
            );
            let is_root = sections.len() + 1 == component.scopes.len();
            sections.push(if is_root {
                self.for_root(scope, &found)?
            } else {
                for_nested(scope, &found, self.marker)?
            });
            readers.push(found);
        }
        Ok(sections)
    }

    fn for_root(&self, root: &Scope, readers: &[Reader]) -> Result<Vec<u8>> {
        let (marker, mut text, mut arguments) = (self.marker, String::new(), String::new());
        for (n, reader) in readers.iter().enumerate() {
            match reader.way {
                Way::CoreInstance(instance) => {
                    write!(text, r#"(alias core export {instance} "{marker}" (core func $read{n}))"#)
                }
                Way::Nested { instance, position } => {
                    write!(text, r#"(core func $read{n} (canon lower (func {instance} "{}")))"#, reader_name(position))
                }
            }?;
            write!(arguments, r#"(export "{n}" (func $read{n}))"#)?;
        }
        write!(
            text,
            r#"(core instance $collector (instantiate {} (with "readers" (instance {arguments}))))
            (func (export "{PROFILE}") (result (list u8))
              (canon lift (core func $collector "{CORE_PROFILE}") (memory (core memory $collector "memory"))))"#,
            root.modules.len()
        )?;
        let mut sections = Vec::new();
        append::section(ComponentSectionId::CoreModule, &self.module(readers)?, &mut sections);
        sections.extend(append::assemble(root, 1, &text)?);
        Ok(sections)
    }

    fn module(&self, readers: &[Reader]) -> Result<Vec<u8>> {
        let (mut imports, mut terms) = (String::new(), String::new());
        for (n, reader) in readers.iter().enumerate() {
            write!(imports, r#"(import "readers" "{n}" (func (param i32) (result i64)))"#)?;
            let Some(Share { calls, blocks }) = &self.shares[reader.module] else { continue };
            // A call into another component is slow, so each is asked only for its own.
            let [is_call, is_block] = [calls, blocks].map(|range| {
                format!(
                    "(i32.lt_u (i32.sub (local.get $counter) (i32.const {})) (i32.const {}))",
                    range.start,
                    range.len()
                )
            });
            write!(
                terms,
                "(if (result i64) (i32.or {is_call} {is_block}) (then (call {n} (local.get $counter))) (else (i64.const 0)))
                 i64.add "
            )?;
        }
        let counters = self.counters;
        let (first_counter, size) = (HEAD + self.head.len(), self.head.len() + 8 * counters as usize);
        let pages = (HEAD + size).div_ceil(1 << 16);
        let mut module = wat::parse_str(format!(
            r#"(module (@name "cargo-instrument:collector") {imports}
              (memory (export "memory") {pages})
              (func $read (param $counter i32) (result i64) (i64.const 0) {terms})
              (func $profile (export "{CORE_PROFILE}") (result i32) (local $counter i32)
                (loop $counters
                  (if (i32.lt_u (local.get $counter) (i32.const {counters}))
                    (then
                      (i64.store offset={first_counter}
                        (i32.mul (local.get $counter) (i32.const 8)) (call $read (local.get $counter)))
                      (local.set $counter (i32.add (local.get $counter) (i32.const 1)))
                      (br $counters))))
                (i32.store (i32.const {LIST}) (i32.const {HEAD}))
                (i32.store offset=4 (i32.const {LIST}) (i32.const {size}))
                (i32.const {LIST})))"#
        ))?;
        // The name section must follow the data, so it is moved.
        let outline = Outline::read(&module)?;
        let names = module.split_off(outline.sections.last().map_or(module.len(), |names| names.start));
        DataSection::new()
            .active(0, &ConstExpr::i32_const(HEAD as i32), self.head.iter().copied())
            .append_to(&mut module);
        module.extend(names);
        Ok(module)
    }
}

fn for_nested(scope: &Scope, readers: &[Reader], marker: &str) -> Result<Vec<u8>> {
    let export = |(n, reader): (usize, &Reader)| match reader.way {
        Way::CoreInstance(instance) => format!(
            r#"(func (export "{}") (param "counter" u32) (result u64) (canon lift (core func {instance} "{marker}")))"#,
            reader_name(n)
        ),
        Way::Nested { instance, position } => {
            format!(r#"(export "{}" (func {instance} "{}"))"#, reader_name(n), reader_name(position))
        }
    };
    if readers.is_empty() {
        return Ok(Vec::new());
    }
    append::assemble(scope, 0, &String::from_iter(readers.iter().enumerate().map(export)))
}

fn reader_name(position: usize) -> String {
    format!("instrument-counter{position}")
}
