//! Prints the most frequent words of the files it is given, or of a sample text: `wordfreq [--json] [FILE]…`.
//!
//! Its functions are small, so `#[inline(never)]` keeps them apart in a release build. An inlined copy is not counted.

mod output;
mod tally;
mod text;

const SAMPLE: &str = "\
The build that ships is the build to measure. Count the calls in that build,
and the functions that never ran are the functions to question.
Measure the build again, and compare the calls.";

fn main() -> std::io::Result<()> {
    let (flags, files): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|arg| arg == "--json");
    let mut tally = tally::Tally::default();
    if files.is_empty() {
        tally.add_text(SAMPLE);
    }
    for file in files {
        tally.add_text(&std::fs::read_to_string(file)?);
    }
    let top = tally.top(3);
    print!("{}", if flags.is_empty() { output::chart(&top) } else { output::json(&top) });
    Ok(())
}
