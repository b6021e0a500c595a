//! Source lines and inlined calls, from a module's DWARF.

use anyhow::Result;
use gimli::Reader;

/// The source of one instruction.
#[derive(Default)]
pub struct Source {
    /// The functions that were inlined at this place, innermost first.
    pub inlined: Vec<Inlined>,
    /// `file:line:column` in the function that holds them.
    pub line: Option<String>,
}

pub struct Inlined {
    pub name: String,
    pub line: Option<String>,
}

/// Looks up an address, which counts from the start of the code section.
pub fn source<R: Reader>(
    dwarf: &addr2line::Context<R>,
    address: u64,
    spell: impl Fn(&str) -> String,
) -> Result<Source> {
    let mut frames = dwarf.find_frames(address).skip_all_loads()?;
    let mut inlined = Vec::new();
    while let Some(frame) = frames.next()? {
        let name = match &frame.function {
            Some(function) => spell(&function.raw_name()?),
            None => "<unknown>".to_owned(),
        };
        inlined.push(Inlined { name, line: frame.location.as_ref().and_then(file_and_line) });
    }
    let line = inlined.pop().and_then(|outermost| outermost.line);
    Ok(Source { inlined, line })
}

/// Line and column 0 mean that the compiler does not know.
fn file_and_line(location: &addr2line::Location) -> Option<String> {
    let numbers = [location.line, location.column].into_iter().map_while(|number| number.filter(|&number| number != 0));
    Some(numbers.fold(location.file?.to_owned(), |text, number| format!("{text}:{number}")))
}
