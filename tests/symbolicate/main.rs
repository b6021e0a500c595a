//! Tests of symbolicate.
