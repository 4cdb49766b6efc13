//! Makes a rejected chunk valid. Sound events keep their bytes; damaged ones are mended.

pub(crate) mod mend;
pub(crate) mod mend_text;

use crate::read::MAX_DEPTH;
use crate::read::kineto::chunks::{Chunk, EVENTS_KEY};
use crate::read::kineto::json::boundary::{
    Extent, event_ranges, key_at, next_boundary, skip_blanks, value_extent,
};
use crate::read::kineto::repair::mend::{TooDeep, mend_event};
use crate::read::kineto::repair::mend_text::starts_with_letter;
use crate::read::problem::Problem;
use memchr::memmem;
use simd_json::{Buffers, ErrorType};

/// How many places were damaged, and the first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Damage {
    pub count: usize,
    pub first: Option<u64>,
}

impl Damage {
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

#[derive(Default)]
pub(crate) struct Repaired {
    pub text: Vec<u8>,
    pub damage: Damage,
    /// Where in the chunk the events end and the rest of the file begins.
    pub tail_at: Option<usize>,
}

/// `None` when the chunk seems to end inside an event, so that it must be
/// joined with the next. With `force`, and for the last chunk, there is always a result.
pub(crate) fn repair(chunk: &Chunk, force: bool) -> Result<Option<Repaired>, Problem> {
    let bytes = if chunk.is_last {
        without_padding(&chunk.bytes)
    } else {
        &chunk.bytes[..]
    };
    let mut repairer = Repairer {
        chunk,
        bytes,
        may_join: !force && !chunk.is_last,
        done: Repaired::default(),
        boundary: 0,
        doubtful_until: 0,
        buffers: Buffers::with_max_depth(1024, MAX_DEPTH),
    };
    Ok(repairer.run()?.then_some(repairer.done))
}

/// A crash can leave zeros where the file system had no data yet.
pub(crate) fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)]
}

struct Repairer<'a> {
    chunk: &'a Chunk,
    bytes: &'a [u8],
    may_join: bool,
    done: Repaired,
    /// The next guessed boundary, kept so that the search for it stays linear.
    boundary: usize,
    /// A strict reading got this far and failed, so none before it may look past a boundary.
    doubtful_until: usize,
    buffers: Buffers,
}

enum Step {
    Kept(usize),
    Mended(Vec<u8>, usize),
    NeedsMore,
    CutOff,
}

impl Repairer<'_> {
    fn note_damage(&mut self, at: usize) {
        self.done
            .damage
            .add(Damage::at(self.chunk.offset + at as u64));
    }

    fn run(&mut self) -> Result<bool, Problem> {
        let bytes = self.bytes;
        let mut at = 0;
        let mut needs_comma = !self.chunk.is_first;
        loop {
            let Some(start) = self.next_item(at) else {
                // The next chunk takes it for granted that an event came before it.
                return Ok(needs_comma || !self.may_join);
            };
            // A chunk might have ended here, and where one ends must change nothing.
            if bytes[at..start].contains(&b'}') && self.boundary_after(at) <= start {
                self.note_damage(at);
                at = self.boundary;
            }
            let gap = &bytes[at..start];
            if bytes[start] == b']' {
                if !self.chunk.is_last {
                    return Err(Problem::SecondTrace(self.chunk.offset + start as u64));
                }
                let is_clean = skip_blanks(gap, 0) == gap.len();
                if !is_clean {
                    self.note_damage(at);
                }
                self.done.tail_at = Some(if is_clean { at } else { start });
                return Ok(true);
            }
            let step = self.event(start)?;
            let comma: &[u8] = if needs_comma { b"," } else { b"" };
            let (event, length) = match &step {
                Step::NeedsMore => return Ok(false),
                Step::CutOff => return Ok(true),
                Step::Kept(length) => (&bytes[start..start + length], *length),
                Step::Mended(json, length) => (&json[..], *length),
            };
            let gap_is_sound = gap
                .iter()
                .filter(|byte| !b" \t\r\n".contains(byte))
                .eq(comma);
            if !gap_is_sound || matches!(step, Step::Mended(..)) {
                self.note_damage(if gap_is_sound { start } else { at });
            }
            self.done
                .text
                .extend(if gap_is_sound { gap } else { comma });
            self.done.text.extend(event);
            (at, needs_comma) = (start + length, true);
        }
    }

    /// The next event, or the bracket that closes the events. Other text is passed over.
    fn next_item(&mut self, mut from: usize) -> Option<usize> {
        let entry = from;
        while let Some(found) = memchr::memchr2(b'{', b']', &self.bytes[from..]) {
            let at = from + found;
            if self.bytes[at] == b'{' || self.closes_events(at) {
                return Some(at);
            }
            from = at + 1;
        }
        if !self.chunk.is_last && !self.bytes[entry..].trim_ascii().is_empty() {
            self.note_damage(entry);
        }
        None
    }

    fn event(&mut self, start: usize) -> Result<Step, Problem> {
        let bytes = self.bytes;
        let too_deep = Problem::TooDeep(self.chunk.offset + start as u64);
        let limit = if start < self.doubtful_until {
            self.boundary_after(start)
        } else {
            bytes.len()
        };
        match value_extent(&bytes[start..limit]) {
            Extent::Whole(length)
                if self.is_followed_soundly(start + length) || self.is_valid_to_boundary(start) =>
            {
                let mut copy = bytes[start..start + length].to_vec();
                match simd_json::to_tape_with_buffers(&mut copy, &mut self.buffers) {
                    Ok(_) => return Ok(Step::Kept(length)),
                    Err(error) if *error.error() == ErrorType::DepthLimitExceeded => {
                        return Err(too_deep);
                    }
                    Err(_) => {}
                }
            }
            Extent::Unfinished if self.may_join && limit == bytes.len() => {
                return Ok(Step::NeedsMore);
            }
            Extent::Unfinished => self.doubtful_until = self.doubtful_until.max(limit),
            Extent::Invalid(length) | Extent::Whole(length) => {
                self.doubtful_until = self.doubtful_until.max(start + length)
            }
        }
        let end = self.boundary_after(start);
        let mended = mend_event(&bytes[start..end]).map_err(|TooDeep| too_deep)?;
        let ran_out = self.chunk.is_last && end == bytes.len() && !mended.closed;
        Ok(if ran_out {
            Step::CutOff
        } else {
            Step::Mended(mended.json, mended.consumed)
        })
    }

    /// A bracket in damaged text closes nothing, and the rest of its event shows that.
    fn closes_events(&self, bracket: usize) -> bool {
        const LOOKAHEAD: usize = 4096;
        let next = skip_blanks(self.bytes, bracket + 1);
        let rest = &self.bytes[next..self.bytes.len().min(next + LOOKAHEAD)];
        let find = |text: &[u8]| memmem::find(rest, text);
        let starts_second_trace =
            find(EVENTS_KEY).is_some_and(|key| find(b"\"ts\"").is_none_or(|time| key < time));
        starts_second_trace
            || (self.chunk.is_last
                && find(b"\"ts\":").is_none()
                && next_boundary(rest, 0).is_none())
    }

    /// A name that holds `"}` can end its event early in a way that is valid so far.
    fn is_followed_soundly(&self, end: usize) -> bool {
        let after = self.bytes[end..]
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace() || **byte == b',');
        let next = end + after.count();
        match self.bytes.get(next) {
            _ if !self.bytes[..end - 1].trim_ascii_end().ends_with(b"\"") => true,
            Some(b']') => self.closes_events(next),
            Some(b'{') => {
                key_at(self.bytes, skip_blanks(self.bytes, next + 1))
                    .is_some_and(starts_with_letter)
                    || (self.chunk.is_last && !self.bytes[next..].contains(&b'}'))
            }
            other => other.is_none(),
        }
    }

    /// Such a stretch could be a chunk of its own, and would then be read as it is.
    fn is_valid_to_boundary(&mut self, start: usize) -> bool {
        const LOOKAHEAD: usize = 4096;
        let text = &self.bytes[start..self.boundary_after(start)];
        text.len() <= LOOKAHEAD
            && event_ranges(text)
                .last()
                .is_some_and(|event| event.end == text.len())
    }

    fn boundary_after(&mut self, start: usize) -> usize {
        if self.boundary <= start {
            self.boundary = next_boundary(self.bytes, start).unwrap_or(self.bytes.len());
        }
        self.boundary
    }
}
