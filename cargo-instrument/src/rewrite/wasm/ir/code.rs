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

/// Every instruction sequence of the function, outermost first.
pub fn sequences(function: &LocalFunction) -> Vec<InstrSeqId> {
    let mut found = vec![function.entry_block()];
    let mut next = 0;
    while let Some(&sequence) = found.get(next) {
        next += 1;
        for (instruction, _) in &function.block(sequence).instrs {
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
    }
    found
}

/// The function's instructions from each one to the end of its sequence, for matching patterns.
pub fn suffixes(function: &LocalFunction) -> impl Iterator<Item = &[(Instr, InstrLocId)]> {
    sequences(function).into_iter().flat_map(|sequence| {
        let instructions = &function.block(sequence).instrs;
        (0..instructions.len()).map(|start| &instructions[start..])
    })
}

pub fn instructions(function: &LocalFunction) -> impl Iterator<Item = &Instr> {
    suffixes(function).map(|suffix| &suffix[0].0)
}

pub fn is_tail_call(instruction: &Instr) -> bool {
    matches!(instruction, Instr::ReturnCall(_) | Instr::ReturnCallIndirect(_) | Instr::ReturnCallRef(_))
}

pub fn makes_calls(function: &LocalFunction) -> bool {
    instructions(function)
        .any(|step| is_tail_call(step) || matches!(step, Instr::Call(_) | Instr::CallIndirect(_) | Instr::CallRef(_)))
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
    entry.instrs_mut().reserve_exact(own.len());
    entry.instrs_mut().append(&mut own);
}

/// Surrounds each instruction that `wanted` takes with the code that `before` and `after` emit.
pub fn surround(
    function: &mut LocalFunction,
    wanted: impl Fn(&Instr) -> bool,
    before: impl Fn(&mut InstrSeqBuilder),
    after: impl Fn(&mut InstrSeqBuilder),
) {
    for sequence in sequences(function) {
        let mut code = function.builder_mut().instr_seq(sequence);
        if !code.instrs().iter().any(|(instruction, _)| wanted(instruction)) {
            continue;
        }
        for located in std::mem::take(code.instrs_mut()) {
            if wanted(&located.0) {
                before(&mut code);
                code.instrs_mut().push(located);
                after(&mut code);
            } else {
                code.instrs_mut().push(located);
            }
        }
        code.instrs_mut().shrink_to_fit();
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
    for sequence in sequences(function) {
        for (instruction, _) in &mut function.block_mut(sequence).instrs {
            has_tail_call |= is_tail_call(instruction);
            redirect(instruction, entry, body);
        }
    }
    if has_tail_call {
        surround(function, is_tail_call, |code| emit(code, Exit::TailCall), |_| {});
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
