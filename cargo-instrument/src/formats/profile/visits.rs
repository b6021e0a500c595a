//! Counts each visit once. A post holds all that its visit has done so far, so only the latest one is read.

use super::post::Visit;
use crate::model::wording::counted;

/// In 16 bytes for each post, however large the posts are.
#[derive(Default)]
pub(super) struct Visits(Vec<Entry>);

#[derive(Clone, Copy)]
struct Entry {
    id: u64,
    sequence: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unread,
    Read,
    /// A merged profile holds it, and cannot give it back.
    Merged,
}

impl Visits {
    pub fn add(&mut self, Visit { id, sequence }: Visit, is_merged: bool) {
        self.0.push(Entry { id, sequence, state: if is_merged { State::Merged } else { State::Unread } });
    }

    /// Chooses among all that were added.
    pub fn settle(&mut self, warnings: &mut Vec<String>) {
        self.0.sort_unstable_by_key(|entry| (entry.id, entry.state != State::Merged, !entry.sequence));
        let (mut doubled, mut outdated) = (0, 0);
        for entries in self.0.chunk_by(|one, next| one.id == next.id) {
            doubled += usize::from(entries.get(1).is_some_and(|second| second.state == State::Merged));
            outdated += usize::from(entries.iter().any(|entry| entry.sequence > entries[0].sequence));
        }
        self.0.dedup_by_key(|entry| entry.id);
        if doubled > 0 {
            let visits = counted(doubled, "visit");
            warnings.push(format!("the merged profiles share {visits}, counted in each: merge the posts themselves"));
        }
        if outdated > 0 {
            let visits = counted(outdated, "visit");
            warnings.push(format!("{visits} went on after being merged, and only the part that was merged is counted"));
        }
    }

    /// Whether to read this post. The first one is, of those that are as late as any that was added.
    pub fn admit(&mut self, visit: Visit) -> bool {
        match self.0.binary_search_by_key(&visit.id, |entry| entry.id) {
            Ok(known) if self.0[known].state != State::Unread || self.0[known].sequence > visit.sequence => {
                return false;
            }
            Ok(known) => self.0[known] = Entry { id: visit.id, sequence: visit.sequence, state: State::Read },
            // It has arrived since.
            Err(place) => self.0.insert(place, Entry { id: visit.id, sequence: visit.sequence, state: State::Read }),
        }
        true
    }

    /// Those whose counts have been read.
    pub fn into_counted(self) -> Vec<Visit> {
        let counted = self.0.into_iter().filter(|entry| entry.state != State::Unread);
        counted.map(|Entry { id, sequence, .. }| Visit { id, sequence }).collect()
    }
}
