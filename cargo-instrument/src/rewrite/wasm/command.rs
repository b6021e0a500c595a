//! In a WASI command, wasm-ld wraps each export in a function that runs the constructors before it and the exit
//! handlers after it. This sees through such a wrapper, by its code, since the module may have no names.

use walrus::ir::{Call, Instr, InstrLocId, LocalGet};
use walrus::{FunctionId, FunctionKind, LocalFunction, Module};

pub enum Export {
    Plain,
    Wraps(FunctionId),
    /// It starts or ends as a wrapper does, but an optimiser has merged other code into it.
    Merged,
}

pub fn classify(module: &Module, function: FunctionId) -> Export {
    if module.funcs.get(function).name.as_ref().is_some_and(|name| !name.contains(".command_export")) {
        return Export::Plain;
    }
    let start = module.exports.get_func("_start").ok().and_then(|start| body(module, start));
    let exported = module.exports.get_exported_func(function).and(body(module, function));
    let (Some((_, start @ [start_first, .., start_last])), Some((own, mut code))) = (start, exported) else {
        return Export::Plain;
    };
    // `_start` is wrapped too, so what the two call alike is the constructors and the exit handlers.
    let whole = code.len();
    let same_call = |one, other| callee(one).is_some_and(|one| callee(other) == Some(one));
    if let [first, rest @ ..] = code
        && same_call(first, start_first)
    {
        code = rest;
    }
    if let [rest @ .., last] = code
        && same_call(last, start_last)
    {
        code = rest;
    }
    if code.len() == whole {
        return Export::Plain;
    }
    let Some((call, arguments)) = code.split_last() else { return Export::Merged };
    let passed = arguments.iter().map(|(step, _)| match step {
        Instr::LocalGet(LocalGet { local }) => Some(local),
        _ => None,
    });
    let forwards = passed.eq(own.args.iter().map(Some)) && start.len() > whole - code.len();
    let wrapped = callee(call).filter(|&inner| forwards && module.funcs.get(inner).ty() == own.ty());
    wrapped.map_or(Export::Merged, Export::Wraps)
}

type Step = (Instr, InstrLocId);

fn body(module: &Module, function: FunctionId) -> Option<(&LocalFunction, &[Step])> {
    let FunctionKind::Local(body) = &module.funcs.get(function).kind else { return None };
    Some((body, &body.block(body.entry_block()).instrs))
}

fn callee((instruction, _): &Step) -> Option<FunctionId> {
    if let Instr::Call(Call { func }) = instruction { Some(*func) } else { None }
}
