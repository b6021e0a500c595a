//! The part of the `lines` probe that holds for every instruction set: which counters belong to which blocks, and
//! whether threads can have counters of their own.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use object::elf as abi;
use rayon::prelude::*;

use super::bodies::Body;
use super::graph::{Graph, Partition};
use super::program::Program;
use crate::model::blocks::{Block, Blocks, CounterId};
use crate::model::flow::ControlFlow;
use crate::model::function::FunctionId;
use crate::model::plan::Plan;

/// A probe reaches its counter by a 32-bit distance, and the counters share that range with the code.
const MOST_COUNTERS: usize = 1 << 25;

/// For each function of the file, unless its graph cannot be built.
pub struct Measures(Vec<Option<Measure>>);

struct Measure {
    /// How many its blocks need.
    counters: usize,
    guards_a_lone_load: bool,
    flow: ControlFlow,
}

impl Measures {
    pub fn of(program: &Program) -> Self {
        let measure = |body: &Body| {
            let (graph, zero) = (Graph::build(program, body, false).ok()?, CounterId::new(0));
            let partition = Partition::of(&graph, zero, zero);
            let flow = partition.control_flow(&program.code, body, &graph);
            Some(Measure { counters: partition.end.index(), guards_a_lone_load: graph.guards_a_lone_load(), flow })
        };
        Self(program.bodies.raw.par_iter().map(measure).collect())
    }
}

/// What must be known about all selected functions before any is changed.
pub struct Numbering {
    /// The first counter of each function's blocks.
    first: HashMap<FunctionId, CounterId>,
    pub counters: u32,
    /// Whether some of the program is built with `-fnon-call-exceptions`.
    loads_may_throw: bool,
    flows: Vec<ControlFlow>,
}

impl Numbering {
    pub fn of(program: &Program, Measures(mut measures): Measures, plan: &Plan) -> Result<Self> {
        let (mut first, mut next, mut flows) = (HashMap::default(), plan.selected().count(), Vec::new());
        // A function may show no sign of that flag itself, so those that are not selected are evidence too.
        let mut loads_may_throw = program.code.elf.section(".gcc_except_table").is_some()
            && measures.iter().flatten().any(|measure| measure.guards_a_lone_load);
        for id in plan.selected().map(|(planned, _)| planned.function.id) {
            first.insert(id, CounterId::new(next));
            let Some(measure) = measures[id.0 as usize].take() else { continue };
            next += measure.counters;
            loads_may_throw |= measure.guards_a_lone_load;
            flows.push(measure.flow);
            ensure!(
                next <= MOST_COUNTERS,
                "`lines` counts at most {MOST_COUNTERS} blocks in a file: select fewer functions"
            );
        }
        Ok(Self { first, counters: next as u32, loads_may_throw, flows })
    }

    /// A function's whole graph, with its blocks. `calls` is the counter of its calls.
    pub fn divide(&self, program: &Program, body: &Body, calls: u32) -> Result<(Graph, Partition)> {
        let mut graph = Graph::build(program, body, false)?;
        if self.loads_may_throw {
            graph.hold_guarded_loads();
        }
        let partition = Partition::of(&graph, CounterId::from_raw(calls), self.first[&body.id]);
        Ok((graph, partition))
    }

    /// Puts the blocks in order, with one that has no counter for each part of a function that was skipped.
    pub fn complete(
        self,
        mut list: Vec<Block>,
        skipped: impl Iterator<Item = FunctionId>,
        program: &Program,
    ) -> Blocks {
        let skipped: HashSet<FunctionId> = skipped.collect();
        list.retain(|block| !skipped.contains(&block.function));
        for id in skipped {
            list.extend(program.bodies[id].parts.iter().map(|part| Block::uncounted(id, part.clone())));
        }
        list.sort_by_key(|block| (block.function, block.address));
        Blocks { list, counters: self.counters, flows: self.flows }
    }
}

/// Whether threads can count without locks. That takes the `gs` register of x86-64, of which a process has one, so it
/// is for programs and not for libraries. The loader must set up the thread pointer before any of the program runs, no
/// two threads may share one, and a new thread must be allowed the system calls with which it takes its shard.
pub fn threads_can_own_shards(program: &Program) -> bool {
    const RULING_OUT: [&str; 3] = ["clone", "__clone", "arch_prctl"];
    let elf = &program.code.elf;
    let mut imports = elf.dynamic.symbols.iter().filter(|symbol| symbol.section.is_none());
    let mut all = elf.symbols.iter().chain(&elf.dynamic.symbols);
    elf.machine() == abi::EM_X86_64
        && !elf.is_library()
        && !elf.is_static()
        && !program.survey.takes_segments
        && !imports.any(|symbol| RULING_OUT.iter().any(|name| symbol.name == name.as_bytes()))
        && !all.any(|symbol| memchr::memmem::find(symbol.name, b"seccomp").is_some())
}
