//! A stream with a buffer, so that its next bytes can be looked at before they are taken.

use super::limits::MAX_EVENT_BYTES;
use super::problem::Problem;
use super::unpack::Stream;
use std::io::{ErrorKind, Read};

pub(super) struct Input {
    stream: Stream<'static>,
    /// The least number of bytes that one call of [`Self::read_more`] asks for.
    step: usize,
    pending: Vec<u8>,
    offset: u64,
    has_ended: bool,
    was_cut_off: bool,
}

impl Input {
    pub fn new(stream: Stream<'static>, step: usize) -> Self {
        Self {
            stream,
            step,
            pending: Vec::new(),
            offset: 0,
            has_ended: false,
            was_cut_off: false,
        }
    }

    /// The bytes that have been read and not yet taken.
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// The position in the stream of the first pending byte.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether the pending bytes are all that is left.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the stream ended in the middle of its compressed data.
    pub fn was_cut_off(&self) -> bool {
        self.was_cut_off
    }

    /// Reads one step more or, if more than a step is pending, as much again.
    ///
    /// Callers search all pending bytes after each call, and doubling keeps those searches linear.
    /// The doubling stops just past the largest event, where a caller gives up.
    pub fn read_more(&mut self) -> Result<(), Problem> {
        let mut filled = self.pending.len();
        let room = (MAX_EVENT_BYTES + 1).saturating_sub(filled);
        let wanted = self.step.max(filled.min(room));
        self.pending.resize(filled + wanted, 0);
        while filled < self.pending.len() && !self.has_ended {
            match self.stream.read(&mut self.pending[filled..]) {
                Ok(0) => self.has_ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.has_ended = true;
                    self.was_cut_off = true;
                }
                Err(error) => return Err(Problem::Corrupt(self.offset + filled as u64, error)),
            }
        }
        self.pending.truncate(filled);
        Ok(())
    }

    /// Removes the first `length` pending bytes, and returns them.
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.pending.split_off(length);
        self.offset += length as u64;
        std::mem::replace(&mut self.pending, rest)
    }

    /// The pending bytes, and then the rest of the stream.
    #[cfg(feature = "nsight")]
    pub fn into_stream(self) -> Stream<'static> {
        Box::new(std::io::Cursor::new(self.pending).chain(self.stream))
    }

    /// Pretends that the stream has been read up to `offset`.
    #[cfg(test)]
    pub fn starting_at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }
}
