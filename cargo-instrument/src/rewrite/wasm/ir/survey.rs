//! What must be known of all the code before the exits of any function get their probes.

use rayon::prelude::*;
use wasmparser::{FunctionBody, VisitOperator, VisitSimdOperator};

use super::code::Exceptions;
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

#[derive(Default)]
pub struct Survey {
    /// The kind that the module's handlers use, if it has any.
    pub exceptions: Option<Exceptions>,
    /// The caller of each tail call, and its callee if the call is direct.
    pub tail_calls: Vec<WasmIndex>,
}

impl Survey {
    pub fn of(module: &Outline) -> wasmparser::Result<Self> {
        let add = |survey: Self, (function, body): (WasmIndex, &FunctionBody)| {
            let (mut surveyor, mut operators) = (Surveyor { function, survey }, body.get_operators_reader()?);
            while !operators.eof() {
                operators.visit_operator(&mut surveyor)?;
            }
            Ok(surveyor.survey)
        };
        let join = |mut first: Self, then: Self| {
            first.tail_calls.extend(then.tail_calls);
            Ok(Self { exceptions: first.exceptions.or(then.exceptions), ..first })
        };
        let bodies = Vec::from_iter(module.indexed_bodies()).into_par_iter();
        bodies.try_fold(Self::default, add).try_reduce(Self::default, join)
    }
}

/// A visitor reads code in a quarter of the time that building each instruction takes.
struct Surveyor {
    function: WasmIndex,
    survey: Survey,
}

macro_rules! note {
    ($surveyor:ident Try $($_immediate:ident)*) => {
        $surveyor.survey.exceptions.get_or_insert(Exceptions::Legacy)
    };
    ($surveyor:ident TryTable $($_immediate:ident)*) => {
        $surveyor.survey.exceptions.get_or_insert(Exceptions::TryTable)
    };
    ($surveyor:ident ThrowRef) => {
        note!($surveyor TryTable)
    };
    ($surveyor:ident ReturnCall $callee:ident) => {
        $surveyor.survey.tail_calls.extend([$surveyor.function, WasmIndex($callee)])
    };
    ($surveyor:ident ReturnCallIndirect $($_immediate:ident)*) => {
        $surveyor.survey.tail_calls.push($surveyor.function)
    };
    ($surveyor:ident ReturnCallRef $($_immediate:ident)*) => {
        note!($surveyor ReturnCallIndirect)
    };
    ($($_other:ident)*) => {};
}

macro_rules! visit {
    ($(@$_proposal:ident $op:ident $({ $($name:ident: $type:ty),* })? => $visit:ident ($($_arity:tt)*))*) => {$(
        #[allow(unused_variables)]
        fn $visit(&mut self $($(, $name: $type)*)?) {
            note!(self $op $($($name)*)?);
        }
    )*};
}

impl<'a> VisitOperator<'a> for Surveyor {
    type Output = ();

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = ()>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(visit);
}

impl VisitSimdOperator<'_> for Surveyor {
    wasmparser::for_each_visit_simd_operator!(visit);
}
