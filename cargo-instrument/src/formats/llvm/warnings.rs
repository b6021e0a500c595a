//! Gathers warnings about functions, so that a thousand inputs with one problem give one line.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Warnings {
    /// Those that are about a whole file.
    pub general: Vec<String>,
    /// The functions that have each problem.
    pub by_problem: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Warnings {
    /// `problem` completes a sentence that starts with the function's name.
    pub fn add(&mut self, problem: &'static str, function: &str) {
        self.by_problem.entry(problem).or_default().insert(function.to_owned());
    }

    pub fn saturated(&mut self, function: &str) {
        self.add("has a count that would overflow, and was saturated at the largest value", function);
    }
}
