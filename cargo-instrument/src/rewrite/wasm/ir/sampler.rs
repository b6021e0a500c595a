//! What the `time` probe adds to the tracer: the module calls the loader only for the calls that are to be timed.
//!
//! Each function has a *countdown*. Its high bits are the calls still to be skipped, and its low bits the number that
//! it started from. At each timed call the loader says how many to skip next.
//!
//! A timed call must be placed under all of its callers, also those that were skipped. So the global `hidden` lists
//! the skipped calls that are open above the loader's innermost frame, as catalog positions plus 1, with the innermost
//! in the lowest bits. A call that finds the list full has the loader open a frame for it, without timing it.

use walrus::ir::{BinaryOp, LocalId, UnaryOp, Value};
use walrus::{ConstExpr, FunctionBuilder, FunctionId, GlobalId, InstrSeqBuilder, Module, ValType};

use super::code;
use crate::model::blocks::CounterId;

/// The low bits of a countdown, and of the frame that the loader gives. `GAP_BITS` in templates/loader/timer.mjs.
const GAP_BITS: i32 = 11;
const ONE_CALL: i32 = 1 << GAP_BITS;
/// The weight of an entry that resumes a suspended call. A timed call's is the number of calls that it stands for, and
/// that of a call which is not timed is 0.
const RESUMED: i32 = -1;

pub struct Sampler {
    /// For each site.
    countdowns: Vec<GlobalId>,
    /// The number of functions in the catalog.
    functions: u32,
    hidden: GlobalId,
    /// `(function, weight) -> frame`
    open: FunctionId,
    /// `(function, countdown) -> countdown`, which leaves its frame in `opened`.
    call_out: FunctionId,
    opened: GlobalId,
    /// What the loader gave for this call, or 0 if it was skipped.
    frame: LocalId,
    countdown: LocalId,
    hidden_at_entry: LocalId,
    hidden_at_call: LocalId,
}

impl Sampler {
    /// `enter` is the import `(function, weight, high half of hidden, low half) -> frame`.
    pub fn new(module: &mut Module, enter: FunctionId, frame: LocalId, sites: usize, functions: u32) -> Self {
        let mut global = |ty, zero| module.globals.add_local(ty, true, false, ConstExpr::Value(zero));
        let (hidden, opened) = (global(ValType::I64, Value::I64(0)), global(ValType::I32, Value::I32(0)));
        let countdowns = (0..sites).map(|_| global(ValType::I32, Value::I32(0))).collect();
        let open = add_open(module, enter, hidden);
        Self {
            countdowns,
            functions,
            hidden,
            open,
            call_out: add_call_out(module, open, opened),
            opened,
            frame,
            countdown: module.locals.add(ValType::I32),
            hidden_at_entry: module.locals.add(ValType::I64),
            hidden_at_call: module.locals.add(ValType::I64),
        }
    }

    /// Starts a fresh call of the `site`th site, whose position in the catalog is `function`. One that
    /// makes no calls leaves the list of hidden calls alone.
    pub fn enter(&self, code: &mut InstrSeqBuilder, site: usize, function: CounterId, makes_calls: bool) {
        let bits = u32::BITS - self.functions.leading_zeros();
        let countdown = self.countdowns[site];
        code.global_get(countdown).i32_const(ONE_CALL).binop(BinaryOp::I32Sub).local_tee(self.countdown);
        code.i32_const(0).binop(BinaryOp::I32LtS);
        if makes_calls {
            let full = 1 << ((u64::BITS / bits - 1) * bits);
            code.global_get(self.hidden).local_tee(self.hidden_at_entry);
            code.i64_const(full).binop(BinaryOp::I64GeU).binop(BinaryOp::I32Or);
        }
        let call_out = |code: &mut InstrSeqBuilder| {
            code.i32_const(function.raw().cast_signed()).local_get(self.countdown).call(self.call_out);
            code.global_set(countdown).global_get(self.opened).local_set(self.frame);
            if makes_calls {
                self.clear_hidden(code);
            }
        };
        let skip = |code: &mut InstrSeqBuilder| {
            code.local_get(self.countdown).global_set(countdown);
            if makes_calls {
                code.local_get(self.hidden_at_entry).i64_const(bits.into()).binop(BinaryOp::I64Shl);
                code.i64_const(i64::from(function.raw()) + 1).binop(BinaryOp::I64Or).global_set(self.hidden);
            }
        };
        code.if_else(None, call_out, skip);
    }

    /// Goes on with a call that Go or Asyncify suspended.
    pub fn resume(&self, code: &mut InstrSeqBuilder, function: CounterId, makes_calls: bool) {
        code.i32_const(function.raw().cast_signed()).i32_const(RESUMED).call(self.open).local_set(self.frame);
        if makes_calls {
            self.clear_hidden(code.global_get(self.hidden).local_set(self.hidden_at_entry));
        }
    }

    /// `close` has the loader close the call's frame.
    pub fn leave(&self, code: &mut InstrSeqBuilder, makes_calls: bool, close: impl FnOnce(&mut InstrSeqBuilder)) {
        if makes_calls {
            code.local_get(self.hidden_at_entry).global_set(self.hidden);
        }
        code::when(code.local_get(self.frame), close);
    }

    /// Starts a timed call of the first function with no hidden callers, for the loader to measure its cost.
    pub fn rehearse(&self, code: &mut InstrSeqBuilder) {
        self.before_host(code);
        self.clear_hidden(code);
        code.i32_const(0).i32_const(-ONE_CALL).call(self.call_out).drop();
        self.after_host(code);
        code.global_get(self.opened).local_set(self.frame);
    }

    pub fn clear_hidden(&self, code: &mut InstrSeqBuilder) {
        code.i64_const(0).global_set(self.hidden);
    }

    /// The host may call back, catch a trap, and return with the list as the trap left it.
    pub fn before_host(&self, code: &mut InstrSeqBuilder) {
        code.global_get(self.hidden).local_set(self.hidden_at_call);
    }

    pub fn after_host(&self, code: &mut InstrSeqBuilder) {
        code.local_get(self.hidden_at_call).global_set(self.hidden);
    }
}

/// The list goes in halves, since JavaScript would get a whole `i64` as a BigInt.
fn add_open(module: &mut Module, enter: FunctionId, hidden: GlobalId) -> FunctionId {
    let [function, weight] = [(); 2].map(|()| module.locals.add(ValType::I32));
    let mut open = FunctionBuilder::new(&mut module.types, &[ValType::I32; 2], &[ValType::I32]);
    let mut code = open.func_body();
    code.local_get(function).local_get(weight);
    code.global_get(hidden).i64_const(32).binop(BinaryOp::I64ShrU).unop(UnaryOp::I32WrapI64);
    code.global_get(hidden).unop(UnaryOp::I32WrapI64).call(enter);
    open.finish(vec![function, weight], &mut module.funcs)
}

/// A countdown that has not run out stays as it is: the call is here only because the list of hidden calls is full.
fn add_call_out(module: &mut Module, open: FunctionId, opened: GlobalId) -> FunctionId {
    let [function, countdown] = [(); 2].map(|()| module.locals.add(ValType::I32));
    let mut call_out = FunctionBuilder::new(&mut module.types, &[ValType::I32; 2], &[ValType::I32]);
    let gap = |code: &mut InstrSeqBuilder| _ = code.i32_const(ONE_CALL - 1).binop(BinaryOp::I32And);
    let timed = |code: &mut InstrSeqBuilder| {
        gap(code.local_get(function).local_get(countdown));
        code.i32_const(1).binop(BinaryOp::I32Add).call(open).global_set(opened);
        gap(code.global_get(opened));
        code.i32_const(ONE_CALL + 1).binop(BinaryOp::I32Mul);
    };
    let untimed = |code: &mut InstrSeqBuilder| {
        code.local_get(function).i32_const(0).call(open).global_set(opened).local_get(countdown);
    };
    let mut code = call_out.func_body();
    code.local_get(countdown).i32_const(0).binop(BinaryOp::I32LtS).if_else(ValType::I32, timed, untimed);
    call_out.finish(vec![function, countdown], &mut module.funcs)
}
