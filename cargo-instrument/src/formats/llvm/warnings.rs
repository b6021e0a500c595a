//! Gathers warnings about functions, so that a thousand inputs with one problem give one line.

use std::collections::{BTreeMap, BTreeSet};

use crate::io::shell;

#[derive(Default)]
pub struct Warnings(BTreeMap<&'static str, BTreeSet<String>>);

impl Warnings {
    /// `problem` completes a sentence that starts with the function's name.
    pub fn add(&mut self, problem: &'static str, function: &str) {
        self.0.entry(problem).or_default().insert(function.to_owned());
    }

    pub fn saturated(&mut self, function: &str) {
        self.add("has a count that would overflow, and was saturated at the largest value", function);
    }

    pub fn print(self) {
        const SHOWN: usize = 5;
        for (problem, functions) in self.0 {
            let shown = if shell::options().verbose > 0 { functions.len() } else { SHOWN };
            functions.iter().take(shown).for_each(|function| shell::warn(format_args!("`{function}` {problem}")));
            if functions.len() > shown {
                shell::warn(format_args!("the same holds for {} more; `-v` lists them", functions.len() - shown));
            }
        }
    }
}
