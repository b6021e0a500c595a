//! Names the frames of a log as it comes through a pipe. Every line is passed on, whatever goes wrong.

use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use anyhow::Result;

use super::resolver::Resolver;
use super::splice::Splice;
use super::{format, input, trace};
use crate::io::files;

/// A stack's frames together show which build ran, so lines are held until the writer pauses for this long.
const PAUSE: Duration = Duration::from_millis(100);
/// Lines are held no longer than it takes for this many bytes to come, or this many pauses to pass.
const LARGEST_BATCH: usize = 16 << 20;
const LONGEST_WAIT: u32 = 5;

pub enum Piped {
    Log(Batches),
    /// Anything else, read to its end and unpacked.
    Whole(Vec<u8>),
}

/// The lines that arrive together.
pub struct Batches {
    chunks: Receiver<io::Result<Vec<u8>>>,
    held: Vec<u8>,
}

/// Reads enough of a pipe to know what it brings.
pub fn open_pipe(pipe: impl Read + Send + 'static) -> Result<Piped> {
    let (sender, chunks) = sync_channel(16);
    std::thread::spawn(move || {
        let (mut pipe, mut buffer) = (files::as_utf8(pipe), vec![0; 1 << 16]);
        loop {
            let chunk = pipe.read(&mut buffer).map(|length| buffer[..length].to_vec());
            let failed = chunk.is_err();
            if chunk.as_ref().is_ok_and(Vec::is_empty) || sender.send(chunk).is_err() || failed {
                break;
            }
        }
    });
    let mut batches = Batches { chunks, held: Vec::new() };
    let mut start = batches.next()?;
    let is_log = input::is_plain_text(&start) && format::starts_a_log(&start);
    start.append(&mut batches.held);
    batches.held = start;
    if is_log {
        return Ok(Piped::Log(batches));
    }
    Ok(Piped::Whole(input::unpack(Rest { current: io::Cursor::new(batches.held), chunks: batches.chunks }, 0)?))
}

/// After an error in naming frames, the rest of the log is passed on as it is, and only then is the error returned.
pub fn filter(mut log: Batches, resolver: &mut Resolver, out: &mut dyn Write) -> Result<()> {
    let mut outcome = Ok(());
    loop {
        let batch = log.next()?;
        if batch.is_empty() {
            return outcome.and_then(|()| resolver.check_urls());
        }
        let mut edits = Vec::new();
        outcome = outcome.and_then(|()| trace::rename(&batch, resolver)).map(|found| edits = found);
        Splice::new(&batch, edits).write_to(out)?;
        out.flush()?;
    }
}

impl Batches {
    /// Empty at the end of the input.
    fn next(&mut self) -> io::Result<Vec<u8>> {
        let mut deadline = None;
        loop {
            let whole_lines = || memchr::memrchr2(b'\n', b'\r', &self.held).map(|end| end + 1);
            let now = std::time::Instant::now();
            if self.held.len() >= LARGEST_BATCH {
                return Ok(self.take(whole_lines().unwrap_or(self.held.len())));
            }
            if !self.held.is_empty()
                && *deadline.get_or_insert(now + LONGEST_WAIT * PAUSE) <= now
                && let Some(end) = whole_lines()
            {
                return Ok(self.take(end));
            }
            match self.chunks.recv_timeout(PAUSE) {
                Ok(chunk) => self.held.extend(chunk?),
                Err(RecvTimeoutError::Timeout) => deadline = deadline.and(Some(now)),
                Err(RecvTimeoutError::Disconnected) => return Ok(self.take(self.held.len())),
            }
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.held.split_off(length);
        std::mem::replace(&mut self.held, rest)
    }
}

struct Rest {
    current: io::Cursor<Vec<u8>>,
    chunks: Receiver<io::Result<Vec<u8>>>,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = io::Cursor::new(self.chunks.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.current.read(buffer)
    }
}
