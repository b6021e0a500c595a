//! Tests of cargo.
