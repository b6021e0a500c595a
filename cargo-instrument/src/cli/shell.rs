//! Status lines, progress, warnings and errors on stderr, in cargo's style.

use std::fmt::Display;
use std::io::Write;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use anstyle::Style;
use clap::ValueEnum;
use clap_cargo::style;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::io::message::Message;

/// The flags that every command takes.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Display options")]
pub struct Options {
    /// Print no status lines or notes
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Print more (-vv is passed on to cargo)
    #[arg(short, long, global = true, action = clap::ArgAction::Count, conflicts_with = "quiet")]
    pub verbose: u8,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN")]
    pub color: Option<clap::ColorChoice>,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Applies the command line's choices, or else those of cargo's `CARGO_TERM_*` variables.
pub fn configure(mut options: Options) {
    let setting = |name| std::env::var(name).unwrap_or_default();
    if !options.quiet && options.verbose == 0 {
        options.quiet = setting("CARGO_TERM_QUIET") == "true";
        options.verbose = u8::from(!options.quiet && setting("CARGO_TERM_VERBOSE") == "true");
    }
    options.color = options.color.or_else(|| clap::ColorChoice::from_str(&setting("CARGO_TERM_COLOR"), true).ok());
    match options.color {
        Some(clap::ColorChoice::Always) => anstream::ColorChoice::Always.write_global(),
        Some(clap::ColorChoice::Never) => anstream::ColorChoice::Never.write_global(),
        Some(clap::ColorChoice::Auto) | None => {}
    }
    OPTIONS.get_or_init(|| options);
}

pub fn options() -> Options {
    OPTIONS.get().copied().unwrap_or_default()
}

/// The listener that prints each message.
pub fn show(message: Message) {
    match message {
        Message::Status(verb, text) => status(verb, text),
        Message::Verbose(verb, text) => verbose(verb, text),
        Message::Note(text) => note(text),
        Message::Warning(text) => warn(text),
    }
}

/// Prints a line such as `   Rewriting rg`.
pub fn status(verb: &str, message: impl Display) {
    let style = style::HEADER;
    if !options().quiet {
        print(format!("{style}{verb:>12}{style:#} {message}\n"));
    }
}

/// Prints a status line that only `-v` shows.
pub fn verbose(verb: &str, message: impl Display) {
    if options().verbose > 0 {
        status(verb, message);
    }
}

/// Prints lines that belong to a status line.
pub fn plain(lines: String) {
    if !options().quiet {
        print(lines);
    }
}

/// Prints a warning. Unlike cargo's own, it survives `-q`: it may say that a result is incomplete.
pub fn warn(message: impl Display) {
    print(headed("warning", style::WARN, message));
}

pub fn note(message: impl Display) {
    if !options().quiet {
        print(headed("note", style::NOTE, message));
    }
}

/// Prints an error with its chain of causes.
pub fn error(error: &anyhow::Error) {
    print(headed("error", style::ERROR, format_args!("{error:#}")));
}

/// Whether the error is only that the reader of our output left, as `head` does.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = match (cause.downcast_ref::<serde_json::Error>(), cause.downcast_ref::<csv::Error>()) {
            (Some(json), _) => json.io_error_kind(),
            (_, Some(csv)) => match csv.kind() {
                csv::ErrorKind::Io(error) => Some(error.kind()),
                _ => None,
            },
            _ => cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind),
        };
        kind == Some(std::io::ErrorKind::BrokenPipe)
    })
}

/// A progress line, drawn on a terminal only, that goes when it is dropped. With a number of steps it is a bar, which
/// `inc` advances; without, it shows the time passing.
pub fn progress(verb: &'static str, message: impl Display, steps: Option<u64>) -> ProgressBar {
    if options().quiet || std::env::var("CARGO_TERM_PROGRESS_WHEN").is_ok_and(|when| when == "never") {
        return ProgressBar::hidden();
    }
    let coloured = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let verb_field = if coloured { "{prefix:>12.cyan.bold}" } else { "{prefix:>12}" };
    let meter = if steps.is_some() { "[{bar:25}] {pos}/{len}:" } else { "[{elapsed}]" };
    let style = ProgressStyle::with_template(&format!("{verb_field} {meter} {{wide_msg}}")).expect("a valid template");
    let bar = BARS.add(steps.map_or_else(ProgressBar::no_length, ProgressBar::new));
    let bar = bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    let bar = bar.with_prefix(verb).with_message(message.to_string());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

fn headed(heading: &str, style: Style, message: impl Display) -> String {
    format!("{style}{heading}{style:#}: {}\n", message.to_string().trim_end())
}

fn print(text: String) {
    // There is nowhere left to report a failure to write to stderr.
    let _ = BARS.suspend(|| anstream::stderr().write_all(text.as_bytes()));
}
