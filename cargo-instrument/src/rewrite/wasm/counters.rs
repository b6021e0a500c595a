//! The counters, which every probe has: one for the calls of each function, and under `lines` those of its blocks.
//!
//! No part of the program's memory is known to be free, so a counter is a global. If the blocks need more globals than
//! engines allow, their counters go in a memory of their own. Either way each instance, and so each thread, has its own
//! counters, and no increment needs to be atomic.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use wasm_encoder::{InstructionSink, MemArg, ValType};

use super::blocks::{self, FunctionBlocks};
use super::resume::Resumable;
use super::sites::{Site, Sites};
use super::splice::{Additions, Editor};
use super::{accessor, bindgen, limits, validate};
use crate::formats::wasm::{GlobalIndex, Outline};
use crate::model::blocks::{Blocks, CounterId};
use crate::model::function::WasmIndex;
use crate::model::plan::Plan;

pub struct Counters {
    /// For each site.
    functions: Vec<FunctionCounters>,
    /// Where the counters of blocks are. They are numbered from 0 here.
    storage: Storage,
    /// Set while a logger or hook of the module runs. What it calls is then neither reported nor counted.
    pub busy: Option<GlobalIndex>,
    /// If the probe goes on to call something, where it learns whether the entry was counted.
    pub counted: Option<GlobalIndex>,
}

struct FunctionCounters {
    calls: GlobalIndex,
    first_block: u32,
    /// See [`FunctionBlocks::increments`].
    increments: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Storage {
    Globals { first: GlobalIndex },
    Memory { index: u32 },
}

impl Counters {
    /// Adds a counter for the calls of each site.
    pub fn new(sites: &Sites, additions: &mut Additions) -> Self {
        let add =
            |_| FunctionCounters { calls: additions.add_global(ValType::I64), first_block: 0, increments: Vec::new() };
        let functions = sites.list.iter().map(add).collect();
        Self { functions, storage: Storage::Globals { first: additions.next_global() }, busy: None, counted: None }
    }

    /// Adds the counters of the sites' blocks.
    pub fn add_blocks(
        &mut self,
        module: &Outline,
        plan: &Plan,
        sites: &Sites,
        additions: &mut Additions,
    ) -> Result<Blocks> {
        let (code_start, selected) = (module.code_start() as usize, Vec::from_iter(plan.selected()));
        let site = |calls: usize| sites.list.binary_search_by_key(&calls, |site| site.calls.index()).ok();
        let find = |calls: usize| {
            let function = selected[calls].0.function.id;
            let body = module.body(WasmIndex(function.0)).expect("a selected function has code");
            let is_go = site(calls).is_some_and(|it| matches!(sites.list[it].resumable, Some(Resumable::Go { .. })));
            blocks::find(function, body, code_start, !is_go)
        };

        // Compiled code has a block in about 20 bytes. Room that stays unused costs nothing, and growing would copy.
        let code_size: usize =
            sites.list.iter().filter_map(|site| module.body(site.index())).map(|it| it.range().len()).sum();
        let (mut list, mut count) = (Vec::with_capacity(code_size / 10), 0);
        // A batch at a time, so that the blocks are never all in memory twice.
        for batch in Vec::from_iter(0..selected.len()).chunks(1024) {
            let found: Vec<FunctionBlocks> =
                batch.par_iter().map(|&calls| find(calls)).collect::<Result<_, _>>().context(validate::INVALID)?;
            for (&calls, mut found) in batch.iter().zip(found) {
                let site = site(calls);
                let renumber = |counter: &mut Option<CounterId>| {
                    let own = |it: CounterId| selected.len() + count + it.index() - 1;
                    *counter =
                        site.and(*counter).map(|it| CounterId::new(if it == blocks::CALLS { calls } else { own(it) }));
                };
                for block in &mut found.list {
                    renumber(&mut block.counter);
                    block.branch.iter_mut().flat_map(|it| [&mut it.taken, &mut it.not_taken]).for_each(renumber);
                }
                list.append(&mut found.list);
                if let Some(site) = site {
                    self.functions[site].first_block = count as u32;
                    count += found.increments.len();
                    self.functions[site].increments = found.increments;
                }
            }
            ensure!(
                count <= limits::MAX_BLOCK_COUNTERS,
                "the selected functions need more than {} counters for their blocks, the limit; select fewer",
                limits::MAX_BLOCK_COUNTERS
            );
        }

        if self.functions.len() + count <= limits::free_globals(module) {
            self.storage = Storage::Globals { first: additions.next_global() };
            (0..count).for_each(|_| _ = additions.add_global(ValType::I64));
        } else {
            ensure!(
                !bindgen::is_pending(module),
                "the blocks need {count} counters, which must go in a second memory, and wasm-bindgen takes only one; \
                 select fewer functions, or instrument wasm-bindgen's output"
            );
            self.storage = Storage::Memory { index: additions.add_memory(count as u64 * 8) };
        }
        Ok(Blocks { list, counters: (selected.len() + count) as u32, flows: Vec::new() })
    }

    /// Says so if the output needs a newer engine than the input.
    pub fn engine_warning(&self) -> Option<String> {
        matches!(self.storage, Storage::Memory { index: 1 }).then(|| {
            "the blocks need more counters than engines allow globals, so they are in a second memory, which takes \
             Node 22, Chrome 120 or Firefox 125; select fewer functions for an older engine"
                .to_owned()
        })
    }

    /// Exports the accessors, and gives the one that reads by number if the number of `counters` is given.
    pub fn export(&self, sites: &Sites, counters: Option<u32>, additions: &mut Additions) -> WasmIndex {
        let calls = |key: fn(&Site) -> u32| {
            Vec::from_iter(sites.list.iter().map(key).zip(self.functions.iter().map(|function| function.calls)))
        };
        let by_id = accessor::of_globals(additions, &calls(|site| site.id.0));
        additions.export(accessor::CALLS, by_id);
        let Some(counters) = counters else { return by_id };

        let mut globals = calls(|site| site.calls.raw());
        let of_blocks = (sites.list.len() + sites.skipped.len()) as u32..counters;
        let by_counter = match self.storage {
            Storage::Globals { first } => {
                globals.extend(of_blocks.zip((first.0..).map(GlobalIndex)));
                accessor::of_globals(additions, &globals)
            }
            Storage::Memory { index } => {
                let of_calls = accessor::of_globals(additions, &globals);
                accessor::of_memory(additions, index, of_blocks, of_calls)
            }
        };
        additions.export(accessor::COUNTER, by_counter);
        by_counter
    }

    /// The global that counts the calls of the `n`th site. Setting it is the last thing that the entry's code does.
    pub fn calls(&self, n: usize) -> GlobalIndex {
        self.functions[n].calls
    }

    /// Whether only some entries of the site are counted.
    pub fn is_conditional(&self, site: &Site) -> bool {
        site.resumable.is_some() || self.busy.is_some()
    }

    /// Inserts the increments of the `n`th site.
    pub fn insert(&self, n: usize, site: &Site, editor: &mut Editor) {
        let function = &self.functions[n];
        let is_counted = |code: &mut Vec<u8>| {
            site.resumable.inspect(|resumable| resumable.push_is_fresh(code));
            let mut code = InstructionSink::new(code);
            self.busy.inspect(|busy| _ = code.global_get(busy.0).i32_eqz());
            if site.resumable.is_some() && self.busy.is_some() {
                code.i32_and();
            }
            self.counted.inspect(|counted| _ = code.global_set(counted.0).global_get(counted.0));
        };
        let calls = Storage::Globals { first: function.calls };
        calls.increment(0, self.is_conditional(site).then_some(is_counted), editor.at_entry());

        // Asyncify passes through blocks again as it unwinds and rewinds, without running the program's code in them.
        let is_running = match site.resumable {
            Some(Resumable::Asyncify { state }) => {
                Some(move |code: &mut Vec<u8>| _ = InstructionSink::new(code).global_get(state.0).i32_eqz())
            }
            _ => None,
        };
        for (counter, &offset) in (function.first_block..).zip(&function.increments) {
            self.storage.increment(counter, is_running, editor.before(offset));
        }
    }
}

impl Storage {
    /// Adds 1, or what `condition` pushes. It has no branch, so the function's labels keep their numbers and names.
    fn increment(self, counter: u32, condition: Option<impl FnOnce(&mut Vec<u8>)>, code: &mut Vec<u8>) {
        let address = |memory_index| MemArg { offset: u64::from(counter) * 8, align: 3, memory_index };
        match self {
            Self::Globals { first } => _ = InstructionSink::new(code).global_get(first.0 + counter),
            Self::Memory { index } => _ = InstructionSink::new(code).i32_const(0).i32_const(0).i64_load(address(index)),
        }
        let is_conditional = condition.map(|push| push(code)).is_some();
        let mut code = InstructionSink::new(code);
        if is_conditional { code.i64_extend_i32_u() } else { code.i64_const(1) }.i64_add();
        match self {
            Self::Globals { first } => code.global_set(first.0 + counter),
            Self::Memory { index } => code.i64_store(address(index)),
        };
    }
}
