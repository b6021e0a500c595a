//! Tells the user what `shrink` did, and what that saved.

use std::path::Path;

use super::shell;
use crate::analyse::report::text::{bytes, printable};
use crate::instrument::shrink::{Amount, GZIP_LEVEL, Savings, Sizes, Summary};
use crate::io::files;
use crate::model::shrink::{Reason, Unused};
use crate::model::wording::counted;

pub fn print(path: &Path, summary: &Summary) {
    let total = |wanted: fn(Reason) -> bool| -> usize {
        summary.reasons.iter().filter(|(reason, _)| wanted(**reason)).map(|(_, amount)| amount.functions).sum()
    };
    let (left, all) = (total(|reason| !reason.stays()), counted(total(|_| true), "function"));
    let verb = if summary.unused == Unused::Defer { "deferred" } else { "removed" };
    let (output, profiles) = (files::name_of(path), counted(summary.profiles, "profile"));
    shell::status("Shrunk", format_args!("`{}`: {verb} {left} of {all}, by {profiles}", path.display()));
    if let Some(savings) = &summary.savings {
        shell::plain(table(savings, summary.rest_files));
        if savings.after.gzip + savings.loader.unwrap_or_default().gzip >= savings.before.gzip {
            shell::note("the first download is no smaller than the original");
        }
    }
    for (&reason, &Amount { functions, bytes: size }) in &summary.reasons {
        if let Some(why) = explanation(reason) {
            let verb = if reason.stays() { "kept" } else { "removed" };
            shell::note(format_args!("{verb} {} ({}) {why}", counted(functions, "function"), bytes(size)));
        }
    }
    if !summary.dropped.is_empty() {
        let (what, size) = (summary.dropped.join(", "), bytes(summary.dropped_size));
        shell::note(format_args!(
            "left out {what} ({size}); `symbolicate` names stack traces from `{output}.symbols.json`"
        ));
    }
    summary.notes.iter().for_each(shell::note);
    if summary.unused == Unused::Defer {
        let rest = if summary.rest_files > 1 { "rest*" } else { "rest" };
        shell::note(format_args!(
            "next, serve `{output}.{rest}.wasm` too, and load `{output}.mjs` before the application, in each worker as well"
        ));
    }
}

/// `None` for the two usual reasons.
fn explanation(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::Ran | Reason::NeverRan => return None,
        Reason::Keep => "for `keep`",
        Reason::CalledByKept => "called by what `keep` matches",
        Reason::Unknown => "with an unknown count, being skipped or unselected in a profile",
        Reason::Unpaired => "that cannot be paired with any in a profile of another build",
        Reason::LabelInUse => "that never ran, for the sake of other code in the same label",
        Reason::UsesSegment => "that never ran, for using a data or element segment, which no other file can",
        Reason::Unreachable => "that only removed code leads to",
    })
}

fn table(savings: &Savings, rest_files: usize) -> String {
    let columns = |sizes: Sizes| {
        let mark = if sizes.estimated { "~" } else { "" };
        [bytes(sizes.raw), format!("{mark}{}", bytes(sizes.gzip)), format!("{mark}{}", bytes(sizes.brotli))]
    };
    let row = |name: &str, before: Option<Sizes>, after: Sizes| {
        let cell = |column: usize| {
            let before = before.map(|before| format!("{} ->", columns(before)[column]));
            format!("{:>15} {:>10}", before.unwrap_or_default(), columns(after)[column])
        };
        format!("{}{}{}  {name}\n", cell(0), cell(1), cell(2))
    };
    let (gzip, brotli) = (format!("gzip -{GZIP_LEVEL}"), format!("brotli -q {}", savings.brotli_level));
    let mut text = format!("{:>26}{gzip:>26}{brotli:>26}\n", "raw");
    text += &row("first download", Some(savings.before), savings.after);
    for label in &savings.labels {
        let name = label.label.as_deref().map_or("other labels".into(), |label| format!("`{}`", printable(label)));
        text += &row(&format!("  code of {name}"), Some(label.before), label.after);
    }
    text.extend(savings.loader.map(|sizes| row("loader", None, sizes)));
    text.extend(savings.rest.map(|sizes| row(&format!("later, in {}", counted(rest_files, "file")), None, sizes)));
    text
}
