//! Edits one function's code: adds to its start, to every way out of it, and around chosen instructions.

use walrus::ir::{
    Block, Br, BrIf, BrOnCast, BrOnCastFail, BrOnNonNull, BrOnNull, Instr, InstrLocId, InstrSeqId, InstrSeqType,
    LegacyCatch, Try, TryTable, TryTableCatch,
};
use walrus::{FunctionId, GlobalId, InstrSeqBuilder, LocalFunction, Module, RefType, ValType};

/// The two sets of exception instructions. Engines reject a module that mixes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceptions {
    Legacy,
    TryTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The results are on the stack.
    Return,
    /// The callee's arguments are on the stack.
    TailCall,
    Exception,
}

/// Adds the sequences that an instruction holds to `found`.
fn add_nested(instruction: &Instr, found: &mut Vec<InstrSeqId>) {
    match instruction {
        Instr::Block(block) => found.push(block.seq),
        Instr::Loop(block) => found.push(block.seq),
        Instr::TryTable(block) => found.push(block.seq),
        Instr::IfElse(branch) => found.extend([branch.consequent, branch.alternative]),
        Instr::Try(block) => {
            found.push(block.seq);
            found.extend(block.catches.iter().filter_map(|catch| match *catch {
                LegacyCatch::Catch { handler, .. } | LegacyCatch::CatchAll { handler } => Some(handler),
                LegacyCatch::Delegate { .. } => None,
            }));
        }
        _ => {}
    }
}

/// Shows each instruction of the function to `see`, a sequence at a time.
fn walk(function: &LocalFunction, mut see: impl FnMut(InstrSeqId, &Instr)) {
    let mut found = vec![function.entry_block()];
    while let Some(sequence) = found.pop() {
        for (instruction, _) in &function.block(sequence).instrs {
            see(sequence, instruction);
            add_nested(instruction, &mut found);
        }
    }
}

fn is_tail_call(instruction: &Instr) -> bool {
    matches!(instruction, Instr::ReturnCall(_) | Instr::ReturnCallIndirect(_) | Instr::ReturnCallRef(_))
}

pub fn makes_calls(function: &LocalFunction) -> bool {
    let mut found = false;
    walk(function, |_, step| {
        found |= is_tail_call(step) || matches!(step, Instr::Call(_) | Instr::CallIndirect(_) | Instr::CallRef(_));
    });
    found
}

pub fn import_function(
    module: &mut Module,
    namespace: &str,
    name: &str,
    parameters: &[ValType],
    results: &[ValType],
) -> FunctionId {
    let ty = module.types.add(parameters, results);
    module.add_import_func(namespace, name, ty).0
}

/// Removes the function's first instructions, up to and including the one that sets `global`, and gives them.
pub fn take_through_set(function: &mut LocalFunction, global: GlobalId) -> Vec<(Instr, InstrLocId)> {
    let code = &mut function.block_mut(function.entry_block()).instrs;
    let set = code.iter().position(|(step, _)| matches!(step, Instr::GlobalSet(set) if set.global == global));
    code.drain(..set.map_or(0, |last| last + 1)).collect()
}

/// Runs the emitted code before the function's own.
pub fn prepend(function: &mut LocalFunction, emit: impl FnOnce(&mut InstrSeqBuilder)) {
    let mut entry = function.builder_mut().func_body();
    let mut own = std::mem::take(entry.instrs_mut());
    emit(&mut entry);
    let mut both = Vec::with_capacity(entry.instrs().len() + own.len());
    both.append(entry.instrs_mut());
    both.append(&mut own);
    *entry.instrs_mut() = both;
}

/// Surrounds each instruction that `classify` takes with the code that `before` and `after` emit for its class.
pub fn surround<Class: Copy>(
    function: &mut LocalFunction,
    classify: impl Fn(&Instr) -> Option<Class>,
    before: impl Fn(&mut InstrSeqBuilder, Class),
    after: impl Fn(&mut InstrSeqBuilder, Class),
) {
    let mut changing = Vec::new();
    walk(function, |sequence, instruction| {
        if classify(instruction).is_some() && changing.last() != Some(&sequence) {
            changing.push(sequence);
        }
    });
    let mut scratch = Vec::new();
    for sequence in changing {
        let mut code = function.builder_mut().instr_seq(sequence);
        for located in std::mem::replace(code.instrs_mut(), scratch) {
            let class = classify(&located.0);
            class.inspect(|&class| before(&mut code, class));
            code.instrs_mut().push(located);
            class.inspect(|&class| after(&mut code, class));
        }
        // The allocator keeps up to half of what `shrink_to_fit` gives back, so the code moves to a vector of its size.
        let mut exact = Vec::with_capacity(code.instrs().len());
        exact.append(code.instrs_mut());
        scratch = std::mem::replace(code.instrs_mut(), exact);
    }
}

/// Runs the emitted code on every way out of the function. It must leave the stack as it finds it.
///
/// The function's code moves into a block of type `results`, which stands in for the outermost label. So the
/// relative depths that `delegate` and `rethrow` keep stay right, and `delegate` to the caller reaches our handler.
pub fn on_exit(
    function: &mut LocalFunction,
    results: InstrSeqType,
    exceptions: Option<Exceptions>,
    emit: impl Fn(&mut InstrSeqBuilder, Exit),
) {
    let entry = function.entry_block();
    let body = function.builder_mut().dangling_instr_seq(results).id();
    let mut has_tail_call = false;
    let mut pending = vec![entry];
    while let Some(sequence) = pending.pop() {
        for (instruction, _) in &mut function.block_mut(sequence).instrs {
            add_nested(instruction, &mut pending);
            has_tail_call |= is_tail_call(instruction);
            redirect(instruction, entry, body);
        }
    }
    if has_tail_call {
        surround(function, |step| is_tail_call(step).then_some(Exit::TailCall), &emit, |_, _| {});
    }
    function.block_mut(body).instrs = std::mem::take(&mut function.block_mut(entry).instrs);

    let mut code = function.builder_mut().func_body();
    match exceptions {
        None => {
            code.instr(Block { seq: body });
            emit(&mut code, Exit::Return);
        }
        Some(Exceptions::Legacy) => {
            let mut handler = code.dangling_instr_seq(results);
            emit(&mut handler, Exit::Exception);
            let handler = handler.rethrow(0).id();
            code.instr(Try { seq: body, catches: vec![LegacyCatch::CatchAll { handler }] });
            emit(&mut code, Exit::Return);
        }
        Some(Exceptions::TryTable) => {
            code.block(ValType::Ref(RefType::EXNREF), |caught| {
                let catches = vec![TryTableCatch::CatchAllRef { label: caught.id() }];
                caught.instr(TryTable { seq: body, catches });
                emit(caught, Exit::Return);
                caught.return_();
            });
            emit(&mut code, Exit::Exception);
            code.throw_ref();
        }
    }
}

/// Makes an instruction that leaves the function branch to `body` instead.
fn redirect(instruction: &mut Instr, entry: InstrSeqId, body: InstrSeqId) {
    let retarget = |label: &mut InstrSeqId| {
        if *label == entry {
            *label = body;
        }
    };
    match instruction {
        Instr::Return(_) => *instruction = Br { block: body }.into(),
        Instr::Br(Br { block })
        | Instr::BrIf(BrIf { block })
        | Instr::BrOnNull(BrOnNull { block })
        | Instr::BrOnNonNull(BrOnNonNull { block })
        | Instr::BrOnCast(BrOnCast { block, .. })
        | Instr::BrOnCastFail(BrOnCastFail { block, .. }) => retarget(block),
        Instr::BrTable(table) => table.blocks.iter_mut().chain([&mut table.default]).for_each(retarget),
        Instr::TryTable(block) => {
            for catch in &mut block.catches {
                let (TryTableCatch::Catch { label, .. }
                | TryTableCatch::CatchRef { label, .. }
                | TryTableCatch::CatchAll { label }
                | TryTableCatch::CatchAllRef { label }) = catch;
                retarget(label);
            }
        }
        _ => {}
    }
}

/// Emits code that runs if the `i32` on the stack is not zero.
pub fn when(code: &mut InstrSeqBuilder, emit: impl FnOnce(&mut InstrSeqBuilder)) {
    code.if_else(None, emit, |_| {});
}
