//! A catalog's section of source functions and lines. docs/profile-format.md has its layout.

use std::io::{self, Write};

use anyhow::{Result, ensure};

use super::numbers::{Decoder, Encoder};
use crate::model::function::{Address, FunctionId};
use crate::model::source::{
    CodeCopy, CopyId, InlinedCall, Instance, Line, MAX_DEPTH, Source, SourceFile, SourceFunction, Span,
};

/// The values that differences count from. Each list starts with zeros.
#[derive(Default)]
struct Previous {
    /// Of the item that this one belongs to: a function, an instance or a copy.
    owner: u64,
    host: u64,
    address: u64,
    file: u64,
    line: u64,
}

impl Previous {
    fn write_line(&mut self, out: &mut Encoder, line: Option<Line>) {
        if let Some(Line { file, number }) = line {
            out.after(&mut self.file, file.raw());
            out.after(&mut self.line, number);
        }
    }

    fn read_line(&mut self, input: &mut Decoder, is_present: bool, files: usize) -> Result<Option<Line>> {
        if !is_present {
            return Ok(None);
        }
        let line = Line { file: input.index_after(&mut self.file, files)?, number: input.after(&mut self.line)? };
        ensure!(line.number != 0, "its line is 0");
        Ok(Some(line))
    }
}

/// The section is tens of megabytes before it is compressed, so it goes to `sink` a piece at a time.
pub fn encode(source: &Source, sink: &mut impl Write) -> io::Result<()> {
    let mut out = Encoder::default();
    out.text(source.root.as_deref().unwrap_or_default());
    write_list(&mut out, sink, &source.files.raw, |out, _, _, file| {
        out.flags([file.hash.is_some()]);
        out.text(&file.path);
        file.hash.into_iter().for_each(|hash| out.number(hash));
    })?;
    write_list(&mut out, sink, &source.functions.raw, |out, previous, _, function| {
        out.flags([function.declared.is_some(), function.label.is_some()]);
        out.text(&function.name);
        previous.write_line(out, function.declared);
        function.label.iter().for_each(|label| out.text(label));
    })?;
    write_list(&mut out, sink, &source.instances.raw, |out, previous, _, instance| {
        out.after(&mut previous.owner, instance.function.raw());
        out.text(&instance.name);
        out.text(&instance.symbol);
    })?;
    write_list(&mut out, sink, &source.copies.raw, write_copy)?;
    write_list(&mut out, sink, &source.spans, |out, previous, _, span| {
        out.flags([span.line.is_some(), span.is_statement, span.discriminator != 0]);
        out.after(&mut previous.owner, span.copy.raw());
        out.after(&mut previous.address, span.address.0);
        out.number(span.size);
        previous.address = span.end().0;
        previous.write_line(out, span.line);
        if span.discriminator != 0 {
            out.number(span.discriminator);
        }
    })?;
    sink.write_all(&out.0)
}

fn write_list<T>(
    out: &mut Encoder,
    sink: &mut impl Write,
    items: &[T],
    write: impl Fn(&mut Encoder, &mut Previous, usize, &T),
) -> io::Result<()> {
    const PIECE: usize = 1 << 16;
    let mut previous = Previous::default();
    out.length(items.len());
    for (index, item) in items.iter().enumerate() {
        write(out, &mut previous, index, item);
        if out.0.len() >= PIECE {
            sink.write_all(out.0.drain(..).as_slice())?;
        }
    }
    Ok(())
}

fn write_copy(out: &mut Encoder, previous: &mut Previous, index: usize, copy: &CodeCopy) {
    let line = copy.call.and_then(|call| call.line);
    out.flags([copy.entry.is_some(), copy.shared, copy.call.is_some(), line.is_some()]);
    out.after(&mut previous.owner, copy.instance.raw());
    out.after(&mut previous.host, copy.host.0);
    copy.entry.into_iter().for_each(|entry| out.after(&mut previous.address, entry.0));
    if let Some(call) = copy.call {
        out.length(index - call.caller.index());
        out.number(call.discriminator);
        previous.write_line(out, line);
    }
}

/// Checks every index and every order that [`Source`] promises, so that its users need not.
pub fn decode(bytes: &[u8]) -> Result<Source> {
    Decoder::run(bytes, |input| {
        let root = Some(input.text()?).filter(|root| !root.is_empty());
        let files = input.list("file", |input, _| {
            let [has_hash] = input.flags()?;
            Ok(SourceFile { path: input.text()?, hash: has_hash.then(|| input.number()).transpose()? })
        })?;
        let mut previous = Previous::default();
        let functions = input.list("source function", |input, _| {
            let [has_line, has_label] = input.flags()?;
            let (name, declared) = (input.text()?, previous.read_line(input, has_line, files.len())?);
            Ok(SourceFunction { name, declared, label: has_label.then(|| input.text()).transpose()? })
        })?;
        let mut previous = Previous::default();
        let instances = input.list("instance", |input, _| {
            let function = input.index_after(&mut previous.owner, functions.len())?;
            Ok(Instance { function, name: input.text()?, symbol: input.text()? })
        })?;
        let copies = read_copies(input, instances.len(), files.len())?;
        let spans = read_spans(input, &copies, files.len())?;
        let (files, functions, instances) = (files.into(), functions.into(), instances.into());
        Ok(Source { root, files, functions, instances, copies: copies.into(), spans })
    })
}

fn read_copies(input: &mut Decoder, instances: usize, files: usize) -> Result<Vec<CodeCopy>> {
    let (mut previous, mut depths) = (Previous::default(), Vec::<u16>::new());
    input.list("inlined or own code", |input, earlier: &[CodeCopy]| {
        let [has_entry, shared, is_inlined, has_line] = input.flags()?;
        let instance = input.index_after(&mut previous.owner, instances)?;
        let host = FunctionId(input.after(&mut previous.host)?);
        ensure!(earlier.last().is_none_or(|last| last.host <= host), "it is out of order");
        let entry = has_entry.then(|| input.after(&mut previous.address)).transpose()?.map(Address);
        let mut call = None;
        if is_inlined {
            let caller = earlier.len().wrapping_sub(input.number()?);
            ensure!(earlier.get(caller).is_some_and(|caller| caller.host == host), "its caller is not in its host");
            let (discriminator, line) = (input.number()?, previous.read_line(input, has_line, files)?);
            call = Some(InlinedCall { caller: CopyId::new(caller), line, discriminator });
        }
        let depth = call.map_or(1, |call| depths[call.caller.index()] + 1);
        ensure!(usize::from(depth) <= MAX_DEPTH, "it is inlined more than {MAX_DEPTH} deep");
        depths.push(depth);
        Ok(CodeCopy { instance, host, call, entry, shared })
    })
}

fn read_spans(input: &mut Decoder, copies: &[CodeCopy], files: usize) -> Result<Vec<Span>> {
    let mut previous = Previous::default();
    input.list("span", |input, earlier: &[Span]| {
        let [has_line, is_statement, has_discriminator] = input.flags()?;
        let copy: CopyId = input.index_after(&mut previous.owner, copies.len())?;
        let (address, size) = (Address(input.after(&mut previous.address)?), input.number::<u32>()?);
        previous.address = address.0.wrapping_add(size.into());
        let host = |copy: CopyId| copies[copy.index()].host;
        let follows = |last: &Span| (host(last.copy), last.end()) <= (host(copy), address);
        ensure!(address.0 < previous.address && earlier.last().is_none_or(follows), "it is empty or out of order");
        let line = previous.read_line(input, has_line, files)?;
        let discriminator = if has_discriminator { input.number()? } else { 0 };
        Ok(Span { address, size, copy, line, discriminator, is_statement })
    })
}
