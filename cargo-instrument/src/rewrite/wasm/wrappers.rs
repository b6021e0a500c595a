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

#[cfg(test)]
mod tests {
    use super::*;

    /// Classifies the export `hook` of a nameless command, whose function 2 is what a wrapper would wrap.
    fn classify_hook(code: &str) -> Option<Option<usize>> {
        let text = format!(
            r#"(module (func) (func) (func (param i32)) (func)
                (func (export "_start") call 0 call 3 call 1)
                (func (export "hook") (param i32) {code}))"#
        );
        let module = Module::from_buffer(&wat::parse_str(text).unwrap()).unwrap();
        match classify(&module, module.exports.get_func("hook").unwrap()) {
            Export::Plain => Some(None),
            Export::Wraps(inner) => Some(Some(inner.index())),
            Export::Merged => None,
        }
    }

    #[test]
    fn a_wrapper_is_recognised_by_the_calls_that_it_shares_with_start() {
        assert_eq!(classify_hook("call 0 local.get 0 call 2 call 1"), Some(Some(2)));
        assert_eq!(classify_hook("local.get 0 call 2"), Some(None));
        assert_eq!(classify_hook("call 0 i32.const 7 call 2 call 1"), None);
    }
}
