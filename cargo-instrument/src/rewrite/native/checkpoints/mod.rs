//! Checkpoints: probes by which a trace sees the end of a call that passes no exit probe at that moment.
//!
//! - A tail call into code without probes ends where the function would have returned. So its direct callers get a
//!   checkpoint just after the call, whether they are selected or not.
//! - A throw or `longjmp` ends calls too, so each call to such a function goes through a checkpoint.
//!
//! They are placed after all other probes, in bytes that those left alone. One that does not fit is left out: the
//! runtime then notes that it did not see the end, and the report marks the function's time.

mod routes;

use std::ops::Range;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use self::routes::Router;
use super::bodies::Body;
use super::elf::Image;
use super::graph::{Graph, NodeId};
use super::instruction::Instruction;
use super::job::{Job, Outcome};
use super::runtime::settings::exit::{LEAVING, RETURNED};
use super::survey::Mention;
use super::tail_calls::{destination, non_local_exits};
use crate::model::function::Address;

/// What an instruction set does for checkpoints. `argument` is for the exit thunk.
pub trait Emitter {
    /// The bytes that a jump to the added code takes.
    const JUMP: u64;

    fn image(&self) -> &Image<'_>;

    /// Whether code at this address can reach the added code, and be reached from it, with a plain branch.
    fn is_near(&self, address: Address) -> bool;

    /// Whether [`Self::detour`] can run the instruction at another address.
    fn can_move(&self, instruction: &Instruction) -> bool;

    /// Moves a run of instructions behind a checkpoint. The jump may reach into padding after them.
    fn detour(&mut self, body: &Body, graph: &Graph, run: Range<NodeId>, argument: u32) -> Result<()>;

    /// Emits a checkpoint that goes on to where the call goes, and returns its address.
    fn stub(&mut self, call: &Instruction, argument: u32) -> Result<Address>;

    /// Points a call at a stub. Its return address stays as it is.
    fn redirect(&mut self, call: &Instruction, stub: Address) -> Result<()>;
}

/// Places the checkpoints, and notes in `outcome` the return addresses that lead to one.
pub fn place(job: &Job, emitter: &mut impl Emitter, outcome: &mut Outcome) -> Result<()> {
    let Some(tail_calls) = &job.probes.tail_calls else { return Ok(()) };
    let program = job.program;
    let skipped: HashSet<_> = outcome.skipped.iter().map(|skip| skip.function).collect();
    let mut probed = tail_calls.probed.clone();
    skipped.iter().for_each(|&id| _ = probed.remove(&program.bodies[id].entry));
    let leaving = non_local_exits(program);
    let calls_of = |body: &Body| -> Vec<Instruction> {
        let is_watched = |to| leaving.contains(&to) || tail_calls.end_at_caller.contains(&to);
        let calls = program.survey.listings[body.id].instructions().filter(Instruction::is_call);
        calls.filter(|call| destination(call).is_some_and(is_watched)).collect()
    };
    let bodies = program.bodies.raw.par_iter().filter(|body| job.may_change(body) && !skipped.contains(&body.id));
    let callers: Vec<_> = bodies.map(|body| (body, calls_of(body))).filter(|(_, calls)| !calls.is_empty()).collect();

    let mut stubs = Stubs::default();
    let is_leaving = |call: &Instruction| destination(call).is_some_and(|to| leaving.contains(&to));
    for batch in callers.chunks(256) {
        let graph_of = |(body, calls): &(&Body, Vec<Instruction>)| {
            (!calls.iter().all(is_leaving)).then(|| Graph::build(program, body, false).ok()).flatten()
        };
        let graphs: Vec<_> = batch.par_iter().map(graph_of).collect();
        for ((body, calls), graph) in batch.iter().zip(graphs) {
            let is_fixed = program.survey.fixed.in_function(body).next().is_some();
            let is_read = |call: &Instruction| {
                let before = call.address.offset(-7)..call.end();
                program.survey.mentions_in(before).iter().any(|&(_, how)| how == Mention::Read)
            };
            for call in calls.iter().filter(|call| is_leaving(call) && !is_fixed && !is_read(call)) {
                if can_redirect(job, emitter, call) {
                    stubs.redirect(emitter, call, LEAVING)?;
                }
            }
            let Some(graph) = graph else { continue };
            let mut router = Router::new(job, &probed, body, &graph);
            for call in calls.iter().filter(|call| !is_leaving(call)) {
                let Some(patches) = router.after(call, emitter) else { continue };
                for run in patches {
                    match &graph.nodes[run.start].instruction {
                        next if next.is_call() => stubs.redirect(emitter, next, RETURNED)?,
                        _ => emitter.detour(body, &graph, run, RETURNED)?,
                    }
                }
                outcome.return_sites.push(call.end());
            }
        }
    }
    Ok(())
}

/// Whether no other probe has changed these bytes.
fn is_untouched(job: &Job, emitter: &impl Emitter, range: Range<Address>) -> bool {
    emitter.image().read(range.clone()).ok() == job.program.code.elf.read(range)
}

fn can_redirect<E: Emitter>(job: &Job, emitter: &E, call: &Instruction) -> bool {
    destination(call).is_some_and(|to| emitter.is_near(to))
        && emitter.is_near(call.address)
        && call.movable
        && u64::from(call.length) >= E::JUMP
        && is_untouched(job, emitter, call.range())
}

/// Calls with the same destination share a stub.
#[derive(Default)]
struct Stubs(HashMap<(Option<Address>, u32), Address>);

impl Stubs {
    fn redirect(&mut self, emitter: &mut impl Emitter, call: &Instruction, argument: u32) -> Result<()> {
        let key = (destination(call), argument);
        let stub = self.0.get(&key).map_or_else(|| emitter.stub(call, argument), |&stub| Ok(stub))?;
        self.0.insert(key, stub);
        emitter.redirect(call, stub)
    }
}
