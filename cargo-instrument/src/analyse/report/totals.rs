//! What the profiles say of one function, be it a symbol of the artifact or a function of the source.

use std::sync::Arc;

use foldhash::HashSet;
use index_vec::IndexVec;

use crate::formats::profile::catalog::CatalogFunction;
use crate::matching::RowId;
use crate::model::function::FunctionId;
use crate::model::names::polls::Poll;
use crate::model::source::Line;

/// How often something ran. `None` is unknown.
pub type Count = Option<u64>;

/// All the symbols, or all the source functions.
pub type Functions = IndexVec<RowId, FunctionTotals>;

/// Whether some code ran. That of several pieces together is the greatest of theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    NeverRan,
    /// A symbol's own code never ran, but it was also inlined, and those copies are not counted with it.
    NeverCalled,
    Unknown,
    Ran,
}

/// One function's totals over all the profiles.
#[derive(Clone, Default)]
pub struct FunctionTotals {
    /// A source function has none.
    pub id: Option<FunctionId>,
    pub name: String,
    pub symbol: String,
    /// Its other symbols. Those of a source function are its instances'.
    pub aliases: Vec<String>,
    /// See [`CatalogFunction::local`].
    pub local: Option<u32>,
    pub label: String,
    /// The first module that it was seen in.
    pub module: Arc<str>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub status: Status,
    pub calls: Count,
    /// Whether the calls are inferred from the code of inlined copies.
    pub estimated: bool,
    /// Whether it was on the stack during a window, which it can be without a call.
    pub took_time: bool,
    /// Whether it polls the future of an `async fn` or an `async` block.
    pub is_async: bool,
    /// Why some of its runs may have gone uncounted.
    pub skipped: Option<String>,
    pub inlined: bool,
    /// Whether it never ran, but another instance of the same generic function did.
    pub other_instance_ran: bool,
    /// Its bytes of code.
    pub size: u64,
    /// Which of them ran. Blocks leave out padding, so these may be fewer.
    pub bytes: Share,
    /// The lines that a source function has code for, in order.
    pub lines: Vec<(Line, Count)>,
}

/// A number of bytes or lines, by whether they ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Share {
    pub ran: u64,
    pub unused: u64,
    pub unknown: u64,
}

impl Status {
    pub fn of(count: Count) -> Self {
        match count {
            Some(0) => Self::NeverRan,
            Some(_) => Self::Ran,
            None => Self::Unknown,
        }
    }

    /// Whether none of the code that is counted with it ran.
    pub fn is_unused(self) -> bool {
        self <= Self::NeverCalled
    }

    /// Its spelling for other programs.
    pub fn key(self) -> &'static str {
        match self {
            Self::NeverRan => "never_ran",
            Self::NeverCalled => "never_called",
            Self::Unknown => "unknown",
            Self::Ran => "ran",
        }
    }
}

impl FunctionTotals {
    /// Before any call is added.
    pub fn of_symbol(function: &CatalogFunction, module: Arc<str>) -> Self {
        let CatalogFunction { id, name, symbol, aliases, local, label, file, line, size, .. } = function.clone();
        let (id, calls) = (Some(id), Some(0));
        Self { id, name, symbol, aliases, local, label, module, file, line, calls, size, ..Self::default() }
            .polling(function.poll)
    }

    /// Names a poll function after its `async fn` or block.
    pub fn polling(self, poll: Option<Poll>) -> Self {
        let Some(poll) = poll else { return self };
        Self { name: poll.rename(&self.name), is_async: true, ..self }
    }

    pub fn file_or_unknown(&self) -> String {
        self.file.as_deref().unwrap_or("(unknown)").to_owned()
    }

    /// Such as `src/main.rs:12`.
    pub fn source(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}

impl Share {
    pub fn of(status: Status, amount: u64) -> Self {
        match status {
            Status::Ran => Self { ran: amount, ..Self::default() },
            Status::Unknown => Self { unknown: amount, ..Self::default() },
            Status::NeverRan | Status::NeverCalled => Self { unused: amount, ..Self::default() },
        }
    }

    /// One for each count.
    pub fn of_counts(counts: impl IntoIterator<Item = Count>) -> Self {
        counts.into_iter().map(|count| Self::of(Status::of(count), 1)).fold(Self::default(), Self::plus)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            ran: self.ran.saturating_add(other.ran),
            unused: self.unused.saturating_add(other.unused),
            unknown: self.unknown.saturating_add(other.unknown),
        }
    }

    pub fn known(self) -> u64 {
        self.ran.saturating_add(self.unused)
    }

    pub fn all(self) -> u64 {
        self.known().saturating_add(self.unknown)
    }

    /// The part that ran, of what is known. It is 1 for nothing.
    pub fn rate(self) -> f64 {
        if self.known() == 0 { 1.0 } else { self.ran as f64 / self.known() as f64 }
    }

    /// The bytes of one function in two builds cannot be paired, so the build in which more of them ran stands for both.
    pub fn or_fuller(self, other: Self) -> Self {
        let fullness = |share: Self| (share.all() > 0, share.ran as f64 / share.all().max(1) as f64, share.unknown > 0);
        if fullness(other) > fullness(self) { other } else { self }
    }
}

/// A poll function has taken the name of its `async fn`, so the function that only makes the future gets another.
pub fn rename_future_makers(functions: &mut Functions) {
    let polled: HashSet<_> = functions.iter().filter(|it| it.is_async).map(|it| it.name.clone()).collect();
    for function in functions.iter_mut().filter(|it| !it.is_async && polled.contains(&it.name)) {
        function.name += "::{make_future}";
    }
}

/// What is known to have run stays known beside what is unknown, but a zero does not.
pub fn sum(one: Count, other: Count) -> Count {
    one.zip(other).map(|(one, other)| one.saturating_add(other)).or(one.or(other).filter(|&count| count > 0))
}

/// As [`sum`], for two counts of the same executions.
pub fn greater(one: Count, other: Count) -> Count {
    one.max(other).filter(|&count| count > 0 || one == other)
}
