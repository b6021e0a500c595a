//! Cobertura's XML, by its `coverage-04.dtd`. A folder is a package, and a file a class. What is unknown is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::writer::{ElementWriter, Writer};

use crate::analyse::report::Report;
use crate::analyse::report::coverage::CoveredFile;
use crate::analyse::report::text::printable;
use crate::analyse::report::totals::{FunctionTotals, Share};

type Xml<'a> = Writer<&'a mut dyn Write>;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let files = report.project_files();
    let roots: BTreeSet<_> = files.iter().map(|file| file.file.root.as_deref().unwrap_or(".")).collect();
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for file in &files {
        packages.entry(file.file.path.rsplit_once('/').map_or(".", |(folder, _)| folder)).or_default().push(file);
    }
    let shares @ [lines, branches] = shares_of(&files);
    // Some services refuse a report that is dated long ago.
    let now = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let totals = [
        ("lines-covered", lines.ran),
        ("lines-valid", lines.known()),
        ("branches-covered", branches.ran),
        ("branches-valid", branches.known()),
        ("timestamp", now),
    ];

    let mut xml = Writer::new_with_indent(out, b' ', 1);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let root = rated(&mut xml, "coverage", &[("version", env!("CARGO_PKG_VERSION"))], shares);
    let root = totals.iter().fold(root, |root, (key, value)| root.with_attribute((*key, value.to_string().as_str())));
    root.write_inner_content(|xml| {
        list(xml, "sources", roots, |xml, root| {
            xml.create_element("source").write_text_content(BytesText::new(&printable(root))).map(drop)
        })?;
        list(xml, "packages", packages, |xml, (folder, files)| {
            let package = rated(xml, "package", &[("name", folder)], shares_of(files.iter().copied()));
            package.write_inner_content(|xml| list(xml, "classes", files, write_class)).map(drop)
        })
    })?;
    Ok(writeln!(xml.get_mut())?)
}

fn write_class(xml: &mut Xml, file: &CoveredFile) -> io::Result<()> {
    let path = file.file.path.as_str();
    let class = rated(xml, "class", &[("name", path), ("filename", path)], shares_of([file]));
    class.write_inner_content(|xml| {
        let known = file.functions.iter().filter(|function| function.calls.is_some());
        list(xml, "methods", known, |xml, function| write_method(xml, file, function))?;
        let lines = file.lines.iter().filter_map(|(&number, line)| Some((number, line.count?, line.branch_share())));
        list(xml, "lines", lines, write_line)
    })?;
    Ok(())
}

fn write_method(xml: &mut Xml, file: &CoveredFile, function: &FunctionTotals) -> io::Result<()> {
    let lines = function.lines.iter().filter(|(line, _)| line.file == file.id);
    let lines = lines.filter_map(|&(line, count)| Some((line.number, count?, file.lines[&line.number].branch_share())));
    let shares = [
        Share::of_counts(lines.clone().map(|(_, count, _)| Some(count))),
        lines.clone().fold(Share::default(), |sum, (.., branches)| sum.plus(branches)),
    ];
    // Readers tell the methods of a class apart by name and signature.
    let signature = format!("line {}", function.line.unwrap_or(0));
    let method = rated(xml, "method", &[("name", &function.name), ("signature", &signature)], shares);
    method.write_inner_content(|xml| list(xml, "lines", lines, write_line)).map(drop)
}

fn write_line(xml: &mut Xml, (number, hits, branches): (u32, u64, Share)) -> io::Result<()> {
    let has_branches = branches.known() > 0;
    let mut attributes =
        vec![("number", number.to_string()), ("hits", hits.to_string()), ("branch", has_branches.to_string())];
    if has_branches {
        let (ran, all) = (branches.ran, branches.known());
        attributes.push(("condition-coverage", format!("{}% ({ran}/{all})", 100 * ran / all)));
    }
    let attributes = attributes.iter().map(|(key, value)| (*key, value.as_str()));
    xml.create_element("line").with_attributes(attributes).write_empty().map(drop)
}

/// Of lines and of branches.
fn shares_of<'a>(files: impl IntoIterator<Item = &'a CoveredFile<'a>>) -> [Share; 2] {
    files.into_iter().fold([Share::default(); 2], |[lines, branches], file| {
        [lines.plus(file.line_share()), branches.plus(file.branch_share())]
    })
}

/// Starts an element with the attributes that every level has.
fn rated<'a, 'w>(
    xml: &'a mut Xml<'w>,
    tag: &'a str,
    texts: &[(&str, &str)],
    [lines, branches]: [Share; 2],
) -> ElementWriter<'a, &'w mut dyn Write> {
    let [lines, branches] = [lines, branches].map(|share| format!("{:.4}", share.rate()));
    let rates = [("line-rate", lines.as_str()), ("branch-rate", branches.as_str()), ("complexity", "0")];
    let element = xml.create_element(tag);
    texts.iter().chain(&rates).fold(element, |element, &(key, text)| element.with_attribute((key, &*printable(text))))
}

fn list<'w, T>(
    xml: &mut Xml<'w>,
    tag: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Xml<'w>, T) -> io::Result<()>,
) -> io::Result<()> {
    xml.create_element(tag).write_inner_content(|xml| items.into_iter().try_for_each(|item| write(xml, item))).map(drop)
}
