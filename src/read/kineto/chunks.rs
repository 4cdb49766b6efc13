//! Cuts a stream into its head and chunks of whole events.

use crate::read::kineto::json::boundary::{key_at, last_boundary, skip_blanks};
use crate::read::problem::Problem;
use crate::read::source::Stream;
use crate::read::{MAX_EVENT_BYTES, MAX_TRACE_BYTES};
use memchr::memmem;
use std::io::{ErrorKind, Read};

/// Starts just after an event's closing brace, so all but the first open with a comma.
pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    pub offset: u64,
    pub is_first: bool,
    /// The last chunk also holds whatever follows the events.
    pub is_last: bool,
}

pub(crate) struct Chunks {
    stream: Stream<'static>,
    chunk_bytes: usize,
    /// Read but not yet handed out; it starts at `offset`.
    pending: Vec<u8>,
    offset: u64,
    started: bool,
    ended: bool,
    finished: bool,
    cut_off: bool,
}

impl Chunks {
    pub fn new(stream: Stream<'static>, chunk_bytes: usize) -> Self {
        let pending = Vec::new();
        Self {
            stream,
            chunk_bytes,
            pending,
            offset: 0,
            started: false,
            ended: false,
            finished: false,
            cut_off: false,
        }
    }

    /// Whether the compressed stream stopped early.
    pub fn was_cut_off(&self) -> bool {
        self.cut_off
    }

    /// Reads on by a chunk, or by as much again while no boundary shows, to keep rescans linear.
    fn fill(&mut self) -> Result<(), Problem> {
        let mut filled = self.pending.len();
        let room = (MAX_EVENT_BYTES + 1).saturating_sub(filled);
        self.pending
            .resize(filled + self.chunk_bytes.max(filled.min(room)), 0);
        while filled < self.pending.len() && !self.ended {
            match self.stream.read(&mut self.pending[filled..]) {
                Ok(0) => self.ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    (self.ended, self.cut_off) = (true, true)
                }
                Err(error) => return Err(Problem::Corrupt(self.offset + filled as u64, error)),
            }
        }
        self.pending.truncate(filled);
        Ok(())
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.pending.split_off(length);
        self.offset += length as u64;
        std::mem::replace(&mut self.pending, rest)
    }

    /// Everything up to and including the bracket that opens the events.
    pub fn head(&mut self) -> Result<Vec<u8>, Problem> {
        loop {
            self.fill()?;
            let first = self.pending.get(skip_blanks(&self.pending, 0));
            let is_json = matches!(first, None | Some(b'{' | b'['));
            if is_json && let Some(length) = events_start(&self.pending) {
                return Ok(self.take(length));
            }
            let over_limit = self.pending.len() > MAX_EVENT_BYTES;
            if over_limit && first.is_none() {
                return Err(Problem::TooLarge(0));
            }
            if self.ended || over_limit || (!is_json && self.pending.len() >= 4096) {
                return Err(match Problem::identify(&self.pending, self.ended) {
                    Problem::Empty if self.cut_off => Problem::CutOffEarly,
                    problem => problem,
                });
            }
        }
    }

    fn cut(&mut self) -> Result<Chunk, Problem> {
        if self.offset > MAX_TRACE_BYTES {
            return Err(Problem::TooLong);
        }
        let (length, is_last) = loop {
            self.fill()?;
            match last_boundary(&self.pending) {
                Some(boundary) => break (boundary, false),
                None if self.pending.len() > MAX_EVENT_BYTES => {
                    return Err(Problem::TooLarge(self.offset));
                }
                None if self.ended => break (self.pending.len(), true),
                None => {}
            }
        };
        let offset = self.offset;
        let is_first = !std::mem::replace(&mut self.started, true);
        Ok(Chunk {
            bytes: self.take(length),
            offset,
            is_first,
            is_last,
        })
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = (!self.finished).then(|| self.cut())?;
        self.finished = chunk.as_ref().map_or(true, |chunk| chunk.is_last);
        Some(chunk)
    }
}

pub(crate) const EVENTS_KEY: &[u8] = b"\"traceEvents\"";

fn events_start(bytes: &[u8]) -> Option<usize> {
    let first = skip_blanks(bytes, 0);
    if bytes.get(first) == Some(&b'[') {
        return memmem::find(bytes, b"\"ph\"").map(|_| first + 1);
    }
    // A user's own metadata may hold the same key; more than a few would be no accident.
    memmem::find_iter(bytes, EVENTS_KEY)
        .take(8)
        .find_map(|key| {
            key_at(bytes, key)?;
            let bracket = skip_blanks(bytes, skip_blanks(bytes, key + EVENTS_KEY.len()) + 1);
            (bytes.get(bracket) == Some(&b'[') && !is_nested(&bytes[..=bracket]))
                .then_some(bracket + 1)
        })
}

/// Whether sound JSON leaves more open than the top-level object and this array.
fn is_nested(head: &[u8]) -> bool {
    let closed = serde_json::from_slice::<serde::de::IgnoredAny>(&[head, b"]}"].concat());
    // A head that merely lacks a closing brace looks the same, but for Kineto's indentation.
    let at_top_level_indent =
        memmem::rfind(head, b"\n  \"traceEvents\"").is_some_and(|at| head.len() - at < 24);
    closed.is_err_and(|error| error.is_eof()) && !at_top_level_indent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_events_ends_at_the_limit() {
        let events = b",{\"ph\":\"M\"}".repeat(100);
        let mut chunks = Chunks::new(Box::new(std::io::Cursor::new(events)), 64);
        chunks.offset = MAX_TRACE_BYTES;
        assert!(matches!(chunks.next(), Some(Ok(_))));
        assert!(matches!(chunks.next(), Some(Err(Problem::TooLong))));
        assert!(chunks.next().is_none());
    }
}
