//! Summarises each function's code so that it can be recognised in another build.

use std::ops::Range;

use anyhow::{Context, Result};
use rayon::prelude::*;
use wasmparser::{FunctionBody, VisitOperator, VisitSimdOperator};

use crate::formats::wasm::{DEFAULT_GLOBAL_BASE, Outline};
use crate::model::function::{FunctionId, Shape};

pub fn shapes(outline: &Outline) -> Result<Vec<Shape>> {
    let first_static = outline.data.iter().map(|segment| segment.start).min().unwrap_or(DEFAULT_GLOBAL_BASE);
    let statics = first_static.max(DEFAULT_GLOBAL_BASE)..outline.memory_size.unwrap_or(0);
    let shape = |body: &FunctionBody| -> wasmparser::Result<Shape> {
        let mut reader = ShapeReader { outline, statics: statics.clone(), after_base: false, shape: Shape::default() };
        let mut operators = body.get_operators_reader()?;
        while !operators.eof() {
            operators.visit_operator(&mut reader)?;
        }
        Ok(reader.shape)
    };
    outline.bodies.par_iter().map(shape).collect::<Result<_, _>>().context("this wasm module's code cannot be read")
}

struct ShapeReader<'a> {
    outline: &'a Outline<'a>,
    /// A constant in this range is taken for an address.
    statics: Range<u64>,
    /// Whether the last instruction read an imported global. Position-independent code adds its addresses to one.
    after_base: bool,
    shape: Shape,
}

/// A step of FNV-1a over words. Symbol maps store these hashes, so it must never change.
const fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(5) ^ word).wrapping_mul(0x0000_0100_0000_01b3)
}

const fn hash_text(text: &str) -> u64 {
    let (mut hash, mut rest) = (0, text.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = (mix(hash, *byte as u64), tail);
    }
    hash
}

impl ShapeReader<'_> {
    fn add(&mut self, word: u64) {
        self.shape.hash = mix(self.shape.hash, word);
    }

    fn add_constant(&mut self, value: u64) {
        if !self.after_base && !self.statics.contains(&value) {
            self.add(value);
        }
    }

    fn add_function(&mut self, index: u32) {
        match self.outline.imported_functions.get(index as usize) {
            Some(import) => self.add(hash_text(import.name)),
            None => self.shape.callees.push(FunctionId(index)),
        }
    }
}

/// Adds one immediate, by its instruction and its name in wasmparser. Indices into the module's spaces are left out.
macro_rules! immediate {
    ($reader:ident $_op:ident function_index $value:ident) => {
        $reader.add_function($value)
    };
    ($reader:ident $_op:ident local_index $value:ident) => {
        $reader.add($value.into())
    };
    ($reader:ident $_op:ident relative_depth $value:ident) => {
        $reader.add($value.into())
    };
    ($reader:ident $_op:ident lane $value:ident) => {
        $reader.add($value.into())
    };
    ($reader:ident $_op:ident memarg $value:ident) => {
        $reader.add_constant($value.offset)
    };
    ($reader:ident BrTable targets $value:ident) => {
        $reader.add($value.len().into())
    };
    ($reader:ident I32Const value $value:ident) => {
        $reader.add_constant($value.cast_unsigned().into())
    };
    ($reader:ident I64Const value $value:ident) => {
        $reader.add_constant($value.cast_unsigned())
    };
    ($reader:ident F32Const value $value:ident) => {
        $reader.add($value.bits().into())
    };
    ($reader:ident F64Const value $value:ident) => {
        $reader.add($value.bits())
    };
    ($_reader:ident $_op:ident $_name:ident $value:ident) => {
        let _ = $value;
    };
}

macro_rules! reads_base {
    ($reader:ident GlobalGet $index:ident) => {
        $index < $reader.outline.imported_globals
    };
    ($($_other:ident)*) => {
        false
    };
}

macro_rules! visit {
    ($(@$_proposal:ident $op:ident $({ $($name:ident: $type:ty),* })? => $visit:ident ($($_arity:tt)*))*) => {$(
        fn $visit(&mut self $($(, $name: $type)*)?) {
            self.add(const { hash_text(stringify!($op)) });
            $($(immediate!(self $op $name $name);)*)?
            self.after_base = reads_base!(self $op $($($name)*)?);
        }
    )*};
}

impl<'a> VisitOperator<'a> for ShapeReader<'_> {
    type Output = ();

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = ()>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(visit);
}

impl VisitSimdOperator<'_> for ShapeReader<'_> {
    wasmparser::for_each_visit_simd_operator!(visit);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shape of the last function of a module that has statics from 1024 on.
    fn shape(before: &str, code: &str) -> Shape {
        let text = format!(r#"(module (memory 1) (data (i32.const 1024) "x") {before} (func $f) (func {code}))"#);
        let bytes = wat::parse_str(text).unwrap();
        shapes(&Outline::read(&bytes).unwrap()).unwrap().pop().unwrap()
    }

    #[test]
    fn the_hash_ignores_addresses_and_function_indices() {
        let one = shape("", "i32.const 1024 drop call $f");
        let moved = shape("(func)", "i32.const 2048 drop call $f");
        assert_eq!(one.hash, moved.hash);
        assert_eq!((one.callees, moved.callees), (vec![FunctionId(0)], vec![FunctionId(1)]));
    }

    #[test]
    fn the_hash_depends_on_other_constants_and_on_the_instructions() {
        let hashes = ["i32.const 1 drop", "i32.const 2 drop", "i64.const 1 drop"].map(|code| shape("", code).hash);
        assert!(hashes[0] != hashes[1] && hashes[0] != hashes[2]);
    }
}
