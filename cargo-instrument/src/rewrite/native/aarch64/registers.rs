//! The general registers.

/// A 64-bit general register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct X(pub u32);

/// The registers that a linker's veneers may change, and so no caller relies on.
pub const IP0: X = X(16);
pub const IP1: X = X(17);
pub const FP: X = X(29);
pub const LR: X = X(30);
pub const SP: X = X(31);
pub const ZERO: X = X(31);
