//! What a reader must know before acting on a report: what is not counted, and what a count means.

use super::Report;
use super::groups::Group;
use super::text::{Screen, bytes, percent, printable, rate, share_of};
use super::totals::Status;
use crate::formats::wasm::download::Download;
use crate::model::wording::counted;

const INLINING: &str = "A call is an entry to a function's own code: copies that the compiler inlined elsewhere \
    are not counted, and identical functions that it merged count as one.";
const OPTIMISED: &str = "Functions include their inlined copies and generic instances. Code of which the optimiser left \
    no instruction is not counted, and identical functions that it merged count under one name.";
const ESTIMATES: &str =
    "Calls marked `~` are estimates, from how often the first instruction of each inlined copy ran.";
const POLLS: &str = "The calls of an `async fn` or block are its polls: one to start, and one each time that it is woken. \
    Its times are those of the polls, without the waits between them.";

impl Report<'_> {
    /// Such as `7 of 8 functions ran, 89 calls`.
    pub(super) fn totals(&self, screen: Screen) -> String {
        let whole = &self.whole;
        if self.is_of_source() {
            let functions = counted(whole.functions, "source function");
            return format!("{} of {functions} ran, and {}", whole.called, share_of(whole.lines(), "line"));
        }
        let calls = if whole.calls == 1 { "call" } else { "calls" };
        let functions = counted(whole.functions, "function");
        let mut totals = format!("{} of {functions} ran, {} {calls}", whole.called, screen.count(whole.calls));
        if self.knows_bytes() {
            totals += &format!(", {} of the bytes", rate(whole.bytes));
        }
        totals
    }

    /// What each wasm module's download is made of. Its data is often much of it, and no profile can shrink that.
    fn download_notes(&self) -> Vec<String> {
        let note = |(module, wasm): (&str, &Download)| {
            let part = |size: u64, what: &str| format!("{} of {what} ({})", bytes(size), percent(size, wasm.size));
            let (code, data) = (part(wasm.code, "code"), part(wasm.data, "data"));
            format!("Without probes, `{}` is {}: {code} and {data}.", printable(module), bytes(wasm.size))
        };
        self.summary.latest_downloads().into_iter().map(note).collect()
    }

    /// Whether it knows which bytes of a function ran, and not only whether any did.
    pub(super) fn knows_bytes(&self) -> bool {
        self.is_of_source() || self.summary.coverage.is_some() && !self.summary.has_calls_only
    }

    pub(super) fn calls_only_note(&self) -> Option<String> {
        (self.is_of_source() && self.summary.has_calls_only).then(|| {
            "Some profiles are not of `lines`, and source functions and lines leave them out. `--by symbol` has the \
             calls of all."
                .to_owned()
        })
    }

    /// What a coverage file cannot hold.
    pub(super) fn omissions(&self) -> Vec<String> {
        let (foreign, own): (Vec<_>, Vec<_>) = self.covered_files().into_iter().partition(|it| it.file.is_foreign());
        let unknown: u64 = own.iter().map(|file| file.line_share().unknown).sum();
        let foreign = foreign.first().map(|first| {
            let files = counted(foreign.len(), "file");
            format!(
                "left out {files} outside the project and not on this machine, such as `{}`",
                printable(&first.file.path)
            )
        });
        let unknown =
            (unknown > 0).then(|| format!("left out {} whose count is unknown", counted(unknown as usize, "line")));
        foreign.into_iter().chain(unknown).collect()
    }

    /// What a count means, and what "never ran" is worth.
    fn meaning(&self) -> Vec<String> {
        if self.is_of_source() {
            let estimates = self.shown.estimated.then_some(ESTIMATES);
            return [OPTIMISED].into_iter().chain(estimates).map(str::to_owned).collect();
        }
        let unused = || self.functions.members().map(|id| &self.subject[id]).filter(|it| it.status.is_unused());
        let blind = unused().filter(|function| function.file.is_none()).count();
        let advice = match &self.summary.coverage {
            None => "`--probe lines` sees through inlining.",
            Some(_) if self.summary.source_functions().is_some() => "Source functions include their inlined copies.",
            Some(_) => "With debug information, this report would show source functions and lines.",
        };
        let doubt = match (blind, unused().count()) {
            (0, _) => unused().any(|function| function.inlined).then(|| advice.to_owned()),
            (blind, all) => {
                let which =
                    if blind == all { "a function".to_owned() } else { format!("{blind} of the {all} functions") };
                Some(format!(
                    "Without DWARF, this report cannot tell whether {which} that never ran did run as inlined copies. {advice}"
                ))
            }
        };
        [INLINING.to_owned()].into_iter().chain(doubt).collect()
    }

    pub(super) fn filter_note(&self) -> Option<String> {
        let (Group { functions, size, .. }, filters) = (&self.shown, self.view.filters()?);
        Some(format!("Filtered by `{filters}` to {} ({}).", counted(*functions, "function"), bytes(*size)))
    }

    pub(super) fn window_note(&self) -> Option<String> {
        let extent = self.summary.window.as_ref()?;
        let rest = match self.summary.every_function().any(|function| function.status == Status::Ran) {
            true => "What \"never ran\" did not run then, and a call that began earlier is not counted.",
            false => {
                "Nothing was recorded then. The program may be idle or gone, and a wasm module's profile changes \
                only when its loader saves it."
            }
        };
        Some(format!("This covers only {extent}. {rest}"))
    }

    /// What changes the meaning of every figure, and so comes before them.
    pub(super) fn caveats(&self) -> Vec<String> {
        let unread = (self.summary.unread > 0).then(|| {
            let profiles = counted(self.summary.unread, "profile");
            format!("{profiles} could not be read, so more may have run than this report shows.")
        });
        self.window_note()
            .into_iter()
            .chain(self.dropped_detail())
            .chain(unread)
            .chain(self.calls_only_note())
            .collect()
    }

    /// Every sentence about the report, for a format that keeps them in one place.
    pub(super) fn all_notes(&self) -> Vec<String> {
        [self.caveats(), Vec::from_iter(self.filter_note()), self.notes()].concat()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.meaning();
        notes.extend(self.functions.groups.iter().any(|group| group.is_async()).then(|| POLLS.to_owned()));
        if self.whole.skipped > 0 {
            let skipped = counted(self.whole.skipped, "function");
            let kind = if self.is_of_source() { "Unknown" } else { "Skipped" };
            notes.push(format!("{kind}, and so neither counted nor reported as unused: {skipped}."));
        }
        notes.extend(self.download_notes());
        notes.extend(self.time_notes());
        notes
    }
}
