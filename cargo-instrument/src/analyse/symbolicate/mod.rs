//! Puts names on the `wasm-function[N]` frames of profiles and stack traces.
//!
//! Each format's module finds the frames, has the [`Resolver`] name them, and answers with edits to the input's bytes.
//! No format is parsed into a tree and printed again, so whatever is not a frame is kept as it was written.

mod code;
mod filter;
mod firefox;
mod fit;
mod format;
mod frame;
mod input;
mod lines;
mod resolver;
mod shrunk;
mod splice;
mod symbols;
mod trace;
mod v8;

use anyhow::Result;

pub use self::filter::{Piped, filter, open_pipe};
use self::format::Format;
pub use self::input::unpack;
pub use self::resolver::{Options, Resolver};
use self::splice::Splice;
pub use self::symbols::Symbols;

/// Finds the edits that name the frames in `text`, whatever its format.
pub fn symbolicate<'a>(text: &'a [u8], resolver: &mut Resolver) -> Result<Splice<'a>> {
    let edits = match Format::of(text)? {
        Format::Firefox => firefox::rename(text, resolver)?,
        Format::V8 => v8::rename(text, resolver)?,
        Format::Log => trace::rename(text, resolver)?,
    };
    resolver.check_urls()?;
    Ok(Splice::new(text, edits))
}
