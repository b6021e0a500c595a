//! The plain loads and stores of linear memory.

use wasmparser::Operator;

pub struct Access {
    pub is_load: bool,
    /// What is added to the address on the stack.
    pub offset: u64,
}

impl Access {
    pub fn of(operator: &Operator) -> Option<Self> {
        use Operator::*;
        let (is_load, memarg) = match operator {
            I32Load { memarg }
            | I64Load { memarg }
            | F32Load { memarg }
            | F64Load { memarg }
            | V128Load { memarg }
            | I32Load8S { memarg }
            | I32Load8U { memarg }
            | I32Load16S { memarg }
            | I32Load16U { memarg }
            | I64Load8S { memarg }
            | I64Load8U { memarg }
            | I64Load16S { memarg }
            | I64Load16U { memarg }
            | I64Load32S { memarg }
            | I64Load32U { memarg }
            | I32AtomicLoad { memarg }
            | I64AtomicLoad { memarg }
            | I32AtomicLoad8U { memarg } => (true, memarg),
            I32Store { memarg }
            | I64Store { memarg }
            | F32Store { memarg }
            | F64Store { memarg }
            | V128Store { memarg }
            | I32Store8 { memarg }
            | I32Store16 { memarg }
            | I64Store8 { memarg }
            | I64Store16 { memarg }
            | I64Store32 { memarg }
            | I32AtomicStore { memarg }
            | I64AtomicStore { memarg }
            | I32AtomicStore8 { memarg } => (false, memarg),
            _ => return None,
        };
        Some(Self { is_load, offset: memarg.offset })
    }
}
