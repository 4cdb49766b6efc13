//! Cuts a stream into its head and into chunks of whole events, without parsing it.

use super::json::{EVENTS_KEY, PHASE_KEY, contains, key_at, last_boundary, skip_blanks};
use crate::read::format::IDENTIFYING_BYTES;
use crate::read::input::Input;
use crate::read::limits::{MAX_EVENT_BYTES, MAX_TRACE_BYTES};
use crate::read::problem::Problem;
use memchr::memmem;
use serde::de::IgnoredAny;

/// How many places that spell the key of the events are tried. A user's own metadata may hold that
/// key too, but more than a few would be no accident.
const MAX_EVENTS_KEYS: usize = 8;

/// The key of the events, as Kineto indents it at the top level.
const INDENTED_EVENTS_KEY: &[u8] = b"\n  \"traceEvents\"";
/// The bytes from the start of [`INDENTED_EVENTS_KEY`] through its bracket are fewer than this,
/// which leaves room for the colon and a few blanks.
const MAX_KEY_LINE_BYTES: usize = 24;

/// Some consecutive events. A chunk starts just after an event's closing brace, so every chunk but
/// the first opens with a comma.
pub(super) struct Chunk {
    pub bytes: Vec<u8>,
    /// The position of the chunk in the decompressed file.
    pub offset: u64,
    pub is_first: bool,
    /// The last chunk also holds whatever follows the events.
    pub is_last: bool,
}

/// An iterator over the chunks of a file. [`Self::head`] must be taken first.
pub(super) struct Chunks {
    input: Input,
    has_started: bool,
    /// Set after the last chunk, and after an error.
    has_finished: bool,
}

impl Chunks {
    pub fn new(input: Input) -> Self {
        Self {
            input,
            has_started: false,
            has_finished: false,
        }
    }

    /// Whether the stream ended in the middle of its compressed data.
    pub fn was_cut_off(&self) -> bool {
        self.input.was_cut_off()
    }

    /// Takes everything up to and including the bracket that opens the events.
    pub fn head(&mut self) -> Result<Vec<u8>, Problem> {
        loop {
            let pending = self.input.pending();
            if let Some(length) = head_length(pending) {
                return Ok(self.input.take(length));
            }
            if self.input.has_ended() || pending.len() > MAX_EVENT_BYTES {
                return Err(why_no_events(pending, self.input.has_ended()));
            }
            self.input.read_more()?;
        }
    }

    fn cut(&mut self) -> Result<Chunk, Problem> {
        let offset = self.input.offset();
        if offset > MAX_TRACE_BYTES {
            return Err(Problem::TooLong);
        }
        let (length, is_last) = loop {
            self.input.read_more()?;
            let pending = self.input.pending();
            if let Some(boundary) = last_boundary(pending) {
                break (boundary, false);
            }
            if pending.len() > MAX_EVENT_BYTES {
                return Err(Problem::TooLarge(offset));
            }
            if self.input.has_ended() {
                break (pending.len(), true);
            }
        };
        let is_first = !self.has_started;
        self.has_started = true;
        Ok(Chunk {
            bytes: self.input.take(length),
            offset,
            is_first,
            is_last,
        })
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_finished {
            return None;
        }
        let chunk = self.cut();
        self.has_finished = match &chunk {
            Ok(chunk) => chunk.is_last,
            Err(_) => true,
        };
        Some(chunk)
    }
}

/// The length of the text through the bracket that opens the events, if `bytes` reach that far.
fn head_length(bytes: &[u8]) -> Option<usize> {
    let first = skip_blanks(bytes, 0);
    match bytes.get(first)? {
        // A bare array is a trace if it holds events.
        b'[' if contains(bytes, PHASE_KEY) => Some(first + 1),
        b'{' => memmem::find_iter(bytes, EVENTS_KEY)
            .take(MAX_EVENTS_KEYS)
            .find_map(|key| head_length_at(bytes, key)),
        _ => None,
    }
}

/// The length of the head, if the text at `key` really is the key of the trace's events.
fn head_length_at(bytes: &[u8], key: usize) -> Option<usize> {
    key_at(bytes, key)?;
    let colon = skip_blanks(bytes, key + EVENTS_KEY.len());
    let bracket = skip_blanks(bytes, colon + 1);
    if bytes.get(bracket) != Some(&b'[') || is_nested(&bytes[..=bracket]) {
        return None;
    }
    Some(bracket + 1)
}

/// Whether the array that opens at the end of `head` lies inside some other value, and not directly
/// in the top-level object.
fn is_nested(head: &[u8]) -> bool {
    let closed = [head, b"]}"].concat();
    let leaves_more_open =
        serde_json::from_slice::<IgnoredAny>(&closed).is_err_and(|error| error.is_eof());
    // A head that merely lacks a closing brace also leaves more open. Kineto's indentation tells
    // the two cases apart.
    let has_top_level_indent = memmem::rfind(head, INDENTED_EVENTS_KEY)
        .is_some_and(|line| head.len() - line < MAX_KEY_LINE_BYTES);
    leaves_more_open && !has_top_level_indent
}

/// Says what JSON is in which no array of events was found.
fn why_no_events(bytes: &[u8], is_whole_file: bool) -> Problem {
    let start = &bytes[..bytes.len().min(IDENTIFYING_BYTES)];
    if contains(start, b"\"nodes\"") && contains(start, b"\"schema\"") {
        return Problem::ExecutionTrace;
    }
    match serde_json::from_slice::<IgnoredAny>(bytes) {
        Ok(_) => Problem::OtherJson,
        Err(error) if !error.is_eof() => Problem::Unrecognised,
        Err(_) if is_whole_file => Problem::CutOffEarly,
        // The file is Kineto's, but its metadata goes on past the limit.
        Err(_) if contains(start, b"\"schemaVersion\"") => Problem::TooLarge(0),
        Err(_) => Problem::OtherJson,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_events_ends_at_the_limit() {
        let events = b",{\"ph\":\"M\"}".repeat(100);
        let input = Input::new(Box::new(std::io::Cursor::new(events)), 64);
        let mut chunks = Chunks::new(input.starting_at(MAX_TRACE_BYTES));
        assert!(matches!(chunks.next(), Some(Ok(_))));
        assert!(matches!(chunks.next(), Some(Err(Problem::TooLong))));
        assert!(chunks.next().is_none());
    }

    #[test]
    fn the_key_of_the_events_inside_other_metadata_is_passed_over() {
        let head = br#"{"mine": {"traceEvents": []}, "traceEvents": ["#;
        assert_eq!(head_length(head), Some(head.len()));
    }
}
