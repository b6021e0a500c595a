//! Tests of remap.
