//! Makes a chunk valid that the JSON parser rejected. `docs/inputs.md` lists the kinds of damage.
//!
//! The chunk is taken one event at a time. A valid event keeps its bytes. A damaged one is written
//! anew by `mend`, which reads no further than the next boundary between events, so that damage in
//! one event never costs another. Text between events is replaced by a comma:
//!
//! ```text
//! {"ph": "X", "name": "a"},, {"ph": "X", "name": "say "hi""}
//! {"ph": "X", "name": "a"},{"ph": "X", "name": "say \"hi\""}
//! ```
//!
//! Two rules shape the code. Where the stream was cut into chunks must not change the result. And
//! no search may cover the same bytes again and again, since the input can be anything.

mod closing_quote;
mod literals;
mod mend;

pub(super) use mend::{TooDeep, mend_metadata};

use super::chunks::Chunk;
use super::json::{
    EVENTS_KEY, Validity, contains, event_ranges, is_blank, next_boundary, parser_buffers,
    skip_blanks, validity,
};
use crate::read::limits::MAX_DEPTH;
use crate::read::problem::Problem;
use closing_quote::is_word_key_at;
use memchr::{memchr2, memmem};
use mend::mend_event;
use simd_json::{Buffers, ErrorType};

/// How far a guess about one place may look ahead. The limit keeps repair linear.
const MAX_LOOKAHEAD_BYTES: usize = 4096;

/// How many places were damaged, and the position in the file of the first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Damage {
    pub count: usize,
    pub first: Option<u64>,
}

impl Damage {
    /// Damage in one place.
    pub fn at(offset: u64) -> Self {
        Self {
            count: 1,
            first: Some(offset),
        }
    }

    pub fn add(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.or(later.first);
    }
}

/// What to do with a chunk that seems to end inside an event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OpenEnd {
    /// Take the cut for a wrong guess, and ask for the chunk to be joined with the next.
    AskForMore,
    /// Take the cut for right, and the event for damaged.
    Mend,
}

#[derive(Default)]
pub(super) struct Repaired {
    /// The chunk's whole events, as valid JSON.
    pub text: Vec<u8>,
    pub damage: Damage,
    /// Where in the chunk the events end and the rest of the file begins.
    pub tail_at: Option<usize>,
}

/// Repairs a chunk. `None` asks for the chunk to be joined with the next, which never happens with
/// [`OpenEnd::Mend`] or for the last chunk.
pub(super) fn repair(chunk: &Chunk, open_end: OpenEnd) -> Result<Option<Repaired>, Problem> {
    let bytes = if chunk.is_last {
        without_padding(&chunk.bytes)
    } else {
        &chunk.bytes[..]
    };
    let repairer = Repairer {
        chunk,
        bytes,
        may_ask_for_more: open_end == OpenEnd::AskForMore && !chunk.is_last,
        repaired: Repaired::default(),
        needs_comma: !chunk.is_first,
        boundary: 0,
        doubtful_until: 0,
        buffers: parser_buffers(MAX_DEPTH),
    };
    repairer.run()
}

/// Removes trailing zeros. A crash can leave them where the file system had no data yet.
pub(super) fn without_padding(bytes: &[u8]) -> &[u8] {
    let last_data = bytes.iter().rposition(|&byte| byte != 0);
    &bytes[..last_data.map_or(0, |last| last + 1)]
}

/// All offsets in here count from the start of the chunk.
struct Repairer<'a> {
    chunk: &'a Chunk,
    /// The chunk's bytes, without any padding.
    bytes: &'a [u8],
    may_ask_for_more: bool,
    repaired: Repaired,
    /// Whether an event, in this chunk or an earlier one, precedes the next event.
    needs_comma: bool,
    /// The boundary that was found last, kept so that the search for boundaries stays linear.
    boundary: usize,
    /// A strict reading got this far and failed. The reading of an event that starts before this
    /// offset stops at the next boundary, so that it does not cover those bytes again.
    doubtful_until: usize,
    buffers: Buffers,
}

/// What became of one event. `length` is how many bytes it takes in the chunk.
enum EventOutcome {
    Valid {
        length: usize,
    },
    Mended {
        json: Vec<u8>,
        length: usize,
    },
    /// The event seems to go on in the next chunk.
    NeedsMore,
    /// The file ends inside the event.
    CutOff,
}

impl Repairer<'_> {
    fn run(mut self) -> Result<Option<Repaired>, Problem> {
        let bytes = self.bytes;
        // The gap is the text between the previous event and the next.
        let mut gap_start = 0;
        while let Some(start) = self.next_item(gap_start) {
            // A stray brace can make a boundary inside the gap. A chunk might have ended there, so
            // the text on either side of that boundary is judged on its own.
            if bytes[gap_start..start].contains(&b'}') && self.boundary_after(gap_start) <= start {
                self.note_damage(gap_start);
                gap_start = self.boundary;
            }
            if bytes[start] == b']' {
                self.end_events(gap_start, start)?;
                return Ok(Some(self.repaired));
            }
            match self.read_event(start)? {
                EventOutcome::Valid { length } => {
                    self.write_gap(gap_start, start);
                    self.repaired.text.extend(&bytes[start..start + length]);
                    gap_start = start + length;
                }
                EventOutcome::Mended { json, length } => {
                    // A damaged gap and a damaged event after it count as one place.
                    if self.write_gap(gap_start, start) {
                        self.note_damage(start);
                    }
                    self.repaired.text.extend(json);
                    gap_start = start + length;
                }
                EventOutcome::NeedsMore => return Ok(None),
                EventOutcome::CutOff => return Ok(Some(self.repaired)),
            }
            self.needs_comma = true;
        }
        // The next chunk takes it for granted that an event came before it.
        if !self.needs_comma && self.may_ask_for_more {
            return Ok(None);
        }
        Ok(Some(self.repaired))
    }

    fn note_damage(&mut self, at: usize) {
        let damage = Damage::at(self.chunk.offset + at as u64);
        self.repaired.damage.add(damage);
    }

    /// Finds the brace that opens the next event, or the bracket that closes the events. Other text
    /// is passed over.
    fn next_item(&mut self, gap_start: usize) -> Option<usize> {
        let mut from = gap_start;
        while let Some(found) = memchr2(b'{', b']', &self.bytes[from..]) {
            let at = from + found;
            if self.bytes[at] == b'{' || self.closes_events(at) {
                return Some(at);
            }
            from = at + 1;
        }
        // In the last chunk, text after the last event shows a cut, which is reported as such.
        if !self.chunk.is_last && !self.bytes[gap_start..].trim_ascii().is_empty() {
            self.note_damage(gap_start);
        }
        None
    }

    /// Writes what separates an event from the one before. A gap that holds only blanks and the
    /// comma that is due keeps its bytes. Any other gap is damage. Returns whether the gap was
    /// valid.
    fn write_gap(&mut self, gap_start: usize, event_start: usize) -> bool {
        let gap = &self.bytes[gap_start..event_start];
        let comma: &[u8] = if self.needs_comma { b"," } else { b"" };
        let is_valid = gap.iter().filter(|&&byte| !is_blank(byte)).eq(comma);
        if is_valid {
            self.repaired.text.extend(gap);
        } else {
            self.note_damage(gap_start);
            self.repaired.text.extend(comma);
        }
        is_valid
    }

    /// Notes where the tail begins, given the bracket that closes the events.
    fn end_events(&mut self, gap_start: usize, bracket: usize) -> Result<(), Problem> {
        // A chunk that is not the last is followed by more events.
        if !self.chunk.is_last {
            return Err(Problem::SecondTrace(self.chunk.offset + bracket as u64));
        }
        if skip_blanks(self.bytes, gap_start) == bracket {
            self.repaired.tail_at = Some(gap_start);
        } else {
            self.note_damage(gap_start);
            self.repaired.tail_at = Some(bracket);
        }
        Ok(())
    }

    /// Reads the event at `start` strictly, and mends it if that fails.
    fn read_event(&mut self, start: usize) -> Result<EventOutcome, Problem> {
        let bytes = self.bytes;
        let limit = if start < self.doubtful_until {
            self.boundary_after(start)
        } else {
            bytes.len()
        };
        match validity(&bytes[start..limit]) {
            Validity::Whole { length } => {
                if !self.really_ends_at(start + length) && !self.is_valid_to_boundary(start) {
                    self.doubt_until(start + length);
                } else if self.parser_accepts(start, length)? {
                    return Ok(EventOutcome::Valid { length });
                }
            }
            Validity::Unfinished if self.may_ask_for_more && limit == bytes.len() => {
                return Ok(EventOutcome::NeedsMore);
            }
            Validity::Unfinished => self.doubt_until(limit),
            Validity::Invalid { at } => self.doubt_until(start + at),
        }

        let end = self.boundary_after(start);
        let mended = mend_event(&bytes[start..end]).map_err(|TooDeep| self.too_deep(start))?;
        if self.chunk.is_last && end == bytes.len() && !mended.is_closed {
            return Ok(EventOutcome::CutOff);
        }
        Ok(EventOutcome::Mended {
            json: mended.json,
            length: mended.consumed,
        })
    }

    fn doubt_until(&mut self, offset: usize) {
        self.doubtful_until = self.doubtful_until.max(offset);
    }

    /// Whether simd-json takes the event. It checks more than the strict reading does, such as the
    /// encoding of strings.
    fn parser_accepts(&mut self, start: usize, length: usize) -> Result<bool, Problem> {
        let mut copy = self.bytes[start..start + length].to_vec();
        match simd_json::to_tape_with_buffers(&mut copy, &mut self.buffers) {
            Ok(_) => Ok(true),
            Err(error) if *error.error() == ErrorType::DepthLimitExceeded => {
                Err(self.too_deep(start))
            }
            Err(_) => Ok(false),
        }
    }

    fn too_deep(&self, start: usize) -> Problem {
        Problem::TooDeep(self.chunk.offset + start as u64)
    }

    /// Whether a bracket between events closes the events. A bracket in damaged text closes
    /// nothing, which shows in the timestamps and events that follow it.
    fn closes_events(&self, bracket: usize) -> bool {
        let next = skip_blanks(self.bytes, bracket + 1);
        let rest = &self.bytes[next..self.bytes.len().min(next + MAX_LOOKAHEAD_BYTES)];
        if let Some(events_key) = memmem::find(rest, EVENTS_KEY)
            && memmem::find(rest, b"\"ts\"").is_none_or(|timestamp| events_key < timestamp)
        {
            // A second trace starts before any further event.
            return true;
        }
        self.chunk.is_last && !contains(rest, b"\"ts\":") && next_boundary(rest, 0).is_none()
    }

    /// Whether an event that is valid up to `end` does end there. A name that holds `"}` can end
    /// its event early in a way that is valid so far, but what follows is then no event.
    fn really_ends_at(&self, end: usize) -> bool {
        let ends_with_string = self.bytes[..end - 1].trim_ascii_end().ends_with(b"\"");
        if !ends_with_string {
            return true;
        }
        let separator = self.bytes[end..]
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace() || **byte == b',');
        let next = end + separator.count();
        match self.bytes.get(next) {
            None => true,
            Some(b']') => self.closes_events(next),
            // The next event opens with a key, unless the file is cut off inside it.
            Some(b'{') => {
                is_word_key_at(self.bytes, skip_blanks(self.bytes, next + 1))
                    || (self.chunk.is_last && !self.bytes[next..].contains(&b'}'))
            }
            Some(_) => false,
        }
    }

    /// Whether only valid values lie between `start` and the next boundary. That text could have
    /// been a chunk of its own, and would then have been read as it is.
    fn is_valid_to_boundary(&mut self, start: usize) -> bool {
        let text = &self.bytes[start..self.boundary_after(start)];
        text.len() <= MAX_LOOKAHEAD_BYTES
            && event_ranges(text)
                .last()
                .is_some_and(|event| event.end == text.len())
    }

    /// The next boundary between events, or else the end of the chunk.
    fn boundary_after(&mut self, start: usize) -> usize {
        if self.boundary <= start {
            self.boundary = next_boundary(self.bytes, start).unwrap_or(self.bytes.len());
        }
        self.boundary
    }
}
