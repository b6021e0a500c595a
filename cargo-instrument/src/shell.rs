//! Status lines, warnings and errors on stderr, in cargo's style.

use std::fmt::Display;

/// Prints a line such as `   Rewriting rg`.
pub fn status(verb: &str, message: impl Display) {
    anstream::eprintln!("{verb:>12} {message}");
}

/// Prints a status line that only `-v` shows.
pub fn verbose(verb: &str, message: impl Display) {
    status(verb, message);
}

pub fn warn(message: impl Display) {
    anstream::eprintln!("warning: {message}");
}

pub fn note(message: impl Display) {
    anstream::eprintln!("note: {message}");
}

/// Prints an error with its chain of causes.
pub fn error(error: &anyhow::Error) {
    anstream::eprintln!("error: {error:#}");
}
