//! What long work tells the user while it runs. Only `cli/` prints it.
//!
//! Most code needs none of this, and returns its warnings as a `Vec<String>` beside its result. A build or a merge
//! cannot wait until its end, so it is given a [`Listener`].

/// One line for the user, without the heading or the colours that the terminal adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// A verb and its object, as in cargo's `Compiling serde`.
    Status(&'static str, String),
    /// A status that only `-v` shows.
    Verbose(&'static str, String),
    Note(String),
    Warning(String),
}

pub type Listener<'a> = &'a (dyn Fn(Message) + Sync);
