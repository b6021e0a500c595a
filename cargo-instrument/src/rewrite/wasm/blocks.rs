//! Finds a function's basic blocks, and the fewest points in its code at which to count them.
//!
//! A block's counter goes up as the block is entered. `block`, and an `end` that nothing branches to, only give the
//! code its structure, so they neither start nor end a block. Code that can never run belongs to no block.

use wasmparser::{Catch as Handler, FunctionBody, Operator};

use super::calls;
use crate::model::blocks::{Block, Branch, CounterId};
use crate::model::function::{Address, FunctionId};

/// In a function's blocks, the counter of its calls. Counter `n` above this is the `n`th of its increments.
pub const CALLS: CounterId = CounterId::from_raw_unchecked(0);

#[derive(Debug, Default)]
pub struct FunctionBlocks {
    pub list: Vec<Block>,
    /// In order: the offset in the code section of the instruction before which each counter goes up.
    pub increments: Vec<u32>,
}

/// `code_start` is the file offset of the code section's content. `counts_every_entry` says whether the counter of
/// calls can stand for the first block.
pub fn find(
    function: FunctionId,
    body: &FunctionBody,
    code_start: usize,
    counts_every_entry: bool,
) -> wasmparser::Result<FunctionBlocks> {
    let mut operators = body.get_operators_reader()?;
    let offset = |position: usize| (position - code_start) as u32;
    let (start, first) = (offset(body.range().start), offset(operators.original_position()));
    let frames = vec![Frame { is_reachable: true, ..Frame::default() }];
    let mut finder = Finder { function, found: FunctionBlocks::default(), frames, flow: Flow::Unreachable };
    // The first block takes in the locals, since the function's address and its opening line are theirs.
    let counter = if counts_every_entry { CALLS } else { finder.add_increment(first) };
    finder.open(start, counter);
    finder.extend(first);
    while !operators.eof() {
        let start = offset(operators.original_position());
        let operator = operators.read()?;
        finder.step(&operator, start, offset(operators.original_position()))?;
    }
    Ok(finder.found)
}

/// How control arrives at the next instruction.
#[derive(Clone, Copy)]
enum Flow {
    Unreachable,
    /// From the previous instruction of the last block.
    Within,
    /// A block starts at `start`. It gets a counter once it proves to have an instruction that does something.
    Starting {
        start: u32,
        counter: Option<CounterId>,
    },
}

/// A structured instruction that is open.
#[derive(Default)]
struct Frame {
    is_reachable: bool,
    /// Branches to a loop go to its start.
    is_loop: bool,
    /// Whether anything but the instruction before its `end` leads there.
    is_joined: bool,
    /// Whether it is an `if` that has had no `else` so far.
    lacks_else: bool,
}

struct Finder {
    function: FunctionId,
    found: FunctionBlocks,
    frames: Vec<Frame>,
    flow: Flow,
}

impl Finder {
    fn step(&mut self, operator: &Operator, start: u32, end: u32) -> wasmparser::Result<()> {
        use Operator::*;
        let is_reachable = !matches!(self.flow, Flow::Unreachable);
        let frame = Frame { is_reachable, ..Frame::default() };
        match operator {
            Block { .. } | Try { .. } => self.frames.push(frame),
            TryTable { try_table } => {
                for catch in &try_table.catches {
                    let (Handler::One { label, .. }
                    | Handler::OneRef { label, .. }
                    | Handler::All { label }
                    | Handler::AllRef { label }) = *catch;
                    self.branch_to(label);
                }
                self.frames.push(frame);
            }
            Loop { .. } => {
                self.frames.push(Frame { is_loop: true, ..frame });
                self.restart(start, is_reachable);
            }
            If { .. } => {
                self.frames.push(Frame { lacks_else: true, ..frame });
                self.branch(start, end, |counter| Branch { taken: Some(counter), not_taken: None });
            }
            Else | Catch { .. } | CatchAll => {
                self.branch_to(0);
                let Some(frame) = self.frames.last_mut() else { return Ok(()) };
                frame.lacks_else = false;
                let is_entered = frame.is_reachable;
                self.restart(end, is_entered);
            }
            // The function's own `end` returns.
            End if self.frames.len() == 1 => self.run(start, end),
            End | Delegate { .. } => {
                if self.frames.pop().is_some_and(|frame| frame.is_joined || frame.lacks_else && frame.is_reachable) {
                    self.restart(end, true);
                }
            }
            BrIf { relative_depth }
            | BrOnNull { relative_depth }
            | BrOnNonNull { relative_depth }
            | BrOnCast { relative_depth, .. }
            | BrOnCastFail { relative_depth, .. } => {
                self.branch_to(*relative_depth);
                self.branch(start, end, |counter| Branch { taken: None, not_taken: Some(counter) });
            }
            Br { relative_depth } => {
                self.branch_to(*relative_depth);
                self.leave(start, end);
            }
            BrTable { targets } => {
                self.branch_to(targets.default());
                targets.targets().try_for_each(|label| label.map(|label| self.branch_to(label)))?;
                self.leave(start, end);
            }
            Return | Unreachable | Throw { .. } | ThrowRef | Rethrow { .. } => self.leave(start, end),
            ReturnCall { .. } | ReturnCallIndirect { .. } | ReturnCallRef { .. } => self.leave(start, end),
            // A thread may wait for ever, as a call may never return.
            _ if calls::is_call(operator)
                || matches!(operator, MemoryAtomicWait32 { .. } | MemoryAtomicWait64 { .. }) =>
            {
                self.run(start, end);
                self.restart(end, is_reachable);
            }
            _ => self.run(start, end),
        }
        Ok(())
    }

    /// Adds an instruction to the current block.
    fn run(&mut self, start: u32, end: u32) {
        match self.flow {
            Flow::Unreachable => return,
            Flow::Within => {}
            Flow::Starting { start: block_start, counter } => {
                let counter = counter.unwrap_or_else(|| self.add_increment(start));
                self.open(block_start, counter);
            }
        }
        self.extend(end);
    }

    /// Adds an instruction after which control does not go on to the next.
    fn leave(&mut self, start: u32, end: u32) {
        self.run(start, end);
        self.flow = Flow::Unreachable;
    }

    /// Adds a conditional branch. The way that leads to the next instruction shares its counter with the block there.
    fn branch(&mut self, start: u32, end: u32, ways: impl FnOnce(CounterId) -> Branch) {
        self.run(start, end);
        if matches!(self.flow, Flow::Unreachable) {
            return;
        }
        let counter = self.add_increment(end);
        if let Some(block) = self.found.list.last_mut() {
            block.branch = Some(ways(counter));
        }
        self.flow = Flow::Starting { start: end, counter: Some(counter) };
    }

    fn branch_to(&mut self, label: u32) {
        if let Some(frame) = self.frames.iter_mut().rev().nth(label as usize) {
            frame.is_joined |= !frame.is_loop && !matches!(self.flow, Flow::Unreachable);
        }
    }

    fn restart(&mut self, start: u32, is_reachable: bool) {
        self.flow = if is_reachable { Flow::Starting { start, counter: None } } else { Flow::Unreachable };
    }

    fn add_increment(&mut self, offset: u32) -> CounterId {
        self.found.increments.push(offset);
        CounterId::new(self.found.increments.len())
    }

    fn open(&mut self, start: u32, counter: CounterId) {
        let address = Address(start.into());
        self.found.list.push(Block { counter: Some(counter), ..Block::uncounted(self.function, address..address) });
        self.flow = Flow::Within;
    }

    fn extend(&mut self, end: u32) {
        if let Some(block) = self.found.list.last_mut() {
            block.size = end - block.address.0 as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::wasm::Outline;

    /// Each block as its counter and the constants in it, which the code uses as marks.
    fn blocks(code: &str) -> Vec<(usize, Vec<i32>)> {
        let bytes = wat::parse_str(format!("(module (tag) (func {code}))")).unwrap();
        let module = Outline::read(&bytes).unwrap();
        let body = &module.bodies[0];
        let marks = |block: &Block| {
            let operators = body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap);
            let within = operators.filter(|(_, offset)| block.range().contains(&Address(*offset as u64)));
            within
                .filter_map(|(it, _)| if let Operator::I32Const { value } = it { Some(value) } else { None })
                .collect()
        };
        let found = find(FunctionId(0), body, 0, true).unwrap();
        found.list.iter().map(|block| (block.counter.unwrap().index(), marks(block))).collect()
    }

    #[test]
    fn structure_without_branches_makes_no_blocks() {
        assert_eq!(blocks("i32.const 1 block i32.const 2 drop end drop"), [(0, vec![1, 2])]);
    }

    #[test]
    fn branches_joins_and_calls_end_blocks() {
        let code = "block i32.const 1 br_if 0 i32.const 2 drop call 0 i32.const 3 drop end i32.const 4 drop";
        assert_eq!(blocks(code), [(0, vec![1]), (1, vec![2]), (2, vec![3]), (3, vec![4])]);
    }

    #[test]
    fn a_way_without_code_still_has_its_counter() {
        assert_eq!(blocks("i32.const 1 if end i32.const 2 drop"), [(0, vec![1]), (2, vec![2])]);
    }

    #[test]
    fn code_that_cannot_run_is_in_no_block() {
        let code = "block loop i32.const 1 drop br 0 end i32.const 2 br_if 0 end i32.const 3 drop";
        assert_eq!(blocks(code), [(0, vec![]), (1, vec![1])]);
    }

    #[test]
    fn a_handler_is_reached_though_nothing_falls_into_it() {
        assert_eq!(blocks("try throw 0 catch_all i32.const 1 return end"), [(0, vec![]), (1, vec![1])]);
        let table = "block try_table (catch_all 0) throw 0 end end i32.const 1 drop";
        assert_eq!(blocks(table), [(0, vec![]), (1, vec![1])]);
    }
}
