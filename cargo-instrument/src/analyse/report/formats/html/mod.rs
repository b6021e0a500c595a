//! The report as one page that needs no network: its style, script and data are all inside it.

mod data;
mod source;
mod times;

use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::diff::Diff;
use crate::formats::javascript::{Bundle, template};
use data::Data;

/// Each module after those that it imports.
const SCRIPTS: [&str; 13] = [
    template!("report/text.js"),
    template!("report/model.js"),
    template!("report/view.js"),
    template!("report/search.js"),
    template!("report/canvas.js"),
    template!("report/treemap.js"),
    template!("report/flame.js"),
    template!("report/table.js"),
    template!("report/source.js"),
    template!("report/histogram.js"),
    template!("report/details.js"),
    template!("report/changes.js"),
    template!("report/main.js"),
];

/// `compared` is an old run, and how this one differs from it.
pub fn write(report: &Report, compared: Option<(&Report, &Diff)>, out: &mut dyn Write) -> Result<()> {
    // Without a `<`, no name can end the script element or open a comment in it.
    let data = serde_json::to_string(&Data::of(report, compared))?.replace('<', "\\u003c");
    let script = Bundle { modules: &SCRIPTS, internal: 0, separator: "\n" }.source();
    let page = template!("report/page.html")
        .replace("/* style */", template!("report/style.css"))
        .replace("/* script */", &script);
    // The data goes in last, so that no name is taken for a placeholder.
    let page = page.replacen("/* data */", &data, 1);
    Ok(out.write_all(page.as_bytes())?)
}
