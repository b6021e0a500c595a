//! The functions that were never called, apart by whether their source can go.

use std::io;

use super::Printer;
use crate::analyse::report::groups::{Group, Sort};
use crate::analyse::report::text::{bytes, percent};
use crate::analyse::report::totals::Status;
use crate::model::wording::counted;

impl Printer<'_> {
    pub(super) fn never_ran(&mut self, sort: Sort, limit: usize) -> io::Result<()> {
        let report = self.report;
        let (mut dead, mut inlined, mut instances) = (Vec::new(), Vec::new(), Vec::new());
        for group in report.functions.sorted(sort) {
            match group.status {
                Status::NeverRan | Status::NeverCalled if report.first(group).other_instance_ran => {
                    instances.push(group)
                }
                Status::NeverRan => dead.push(group),
                Status::NeverCalled => inlined.push(group),
                Status::Unknown | Status::Ran => {}
            }
        }
        let labels = match report.labels.groups.iter().filter(|label| label.status == Status::NeverRan).count() {
            0 => String::new(),
            labels => format!(", with all of {}", counted(labels, "label")),
        };
        let sections = [
            (format!("Never ran: {}{labels}", self.extent(&dead)), dead),
            (format!("Never called, but may have run where they were inlined: {}", self.extent(&inlined)), inlined),
            (format!("Unused instances of generic functions that ran: {}", self.extent(&instances)), instances),
        ];
        for (title, groups) in sections {
            let table = self.unused_table(&groups[..groups.len().min(limit)]);
            self.section(Some(&title), &table, groups.len())?;
        }
        Ok(())
    }

    fn extent(&self, groups: &[&Group]) -> String {
        let size = groups.iter().fold(0, |sum: u64, group| sum.saturating_add(group.size));
        let (functions, all) = (counted(groups.len(), "function"), self.report.whole.size);
        format!("{functions}, {} of {} ({})", bytes(size), bytes(all), percent(size, all))
    }
}
