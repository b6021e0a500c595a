//! In a WASI command, wasm-ld wraps each export in a function that runs the constructors before it and the exit
//! handlers after it. This sees through such a wrapper, by its code, since the module may have no names.

use wasmparser::Operator;

use super::signatures::Signatures;
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

#[derive(Debug, PartialEq, Eq)]
pub enum Export {
    Plain,
    Wraps(WasmIndex),
    /// It starts or ends as a wrapper does, but an optimiser has merged other code into it.
    Merged,
}

pub fn classify(module: &Outline, signatures: &Signatures, function: WasmIndex) -> Export {
    let is_named_otherwise =
        module.function_names().get(&function).is_some_and(|name| !name.contains(".command_export"));
    if is_named_otherwise || module.exported_functions().all(|(_, index)| index != function) {
        return Export::Plain;
    }
    let start = module.exported_functions().find(|&(name, _)| name == "_start");
    let start = Vec::from_iter(start.into_iter().flat_map(|(_, index)| module.operators(index)));
    let own = Vec::from_iter(module.operators(function));
    let ([start @ .., Operator::End], [whole @ .., Operator::End]) = (&start[..], &own[..]) else {
        return Export::Plain;
    };
    let [start_first, .., start_last] = start else { return Export::Plain };

    // `_start` is wrapped too, so what the two call alike is the constructors and the exit handlers.
    let mut code = whole;
    for (call, is_first) in [(start_first, true), (start_last, false)] {
        let call = std::slice::from_ref(call);
        let rest = if is_first { code.strip_prefix(call) } else { code.strip_suffix(call) };
        code = rest.filter(|_| matches!(call, [Operator::Call { .. }])).unwrap_or(code);
    }
    if code.len() == whole.len() {
        return Export::Plain;
    }
    let [arguments @ .., Operator::Call { function_index }] = code else { return Export::Merged };
    let (inner, ty) = (WasmIndex(*function_index), signatures.of_function(function));
    let parameters = (0..).take(ty.map_or(0, |ty| ty.params().len()));
    let forwards = arguments.iter().cloned().eq(parameters.map(|local_index| Operator::LocalGet { local_index }));
    let wraps = forwards && start.len() > whole.len() - code.len() && signatures.of_function(inner) == ty;
    if wraps { Export::Wraps(inner) } else { Export::Merged }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Classifies the export `hook` of a nameless command, whose function 2 is what a wrapper would wrap.
    fn classify_hook(code: &str) -> Export {
        let text = format!(
            r#"(module (func) (func) (func (param i32)) (func)
                (func (export "_start") call 0 call 3 call 1)
                (func (export "hook") (param i32) {code}))"#
        );
        let bytes = wat::parse_str(text).unwrap();
        let module = Outline::read(&bytes).unwrap();
        classify(&module, &Signatures::read(&module).unwrap(), WasmIndex(5))
    }

    #[test]
    fn a_wrapper_is_recognised_by_the_calls_that_it_shares_with_start() {
        assert_eq!(classify_hook("call 0 local.get 0 call 2 call 1"), Export::Wraps(WasmIndex(2)));
        assert_eq!(classify_hook("local.get 0 call 2"), Export::Plain);
        assert_eq!(classify_hook("call 0 i32.const 7 call 2 call 1"), Export::Merged);
    }
}
