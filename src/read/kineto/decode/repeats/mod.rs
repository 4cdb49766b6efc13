//! Reads an event without parsing it, if it repeats an earlier one in all but its times and ids.
//!
//! A trace of a million events has only a few thousand different ones. When the parser has accepted
//! an event, its text is kept as a *pattern*, with a *slot* in place of each number that changes:
//!
//! ```text
//! , {"ph": "X", "name": "aten::mm", "ts": 10.5, "dur": 4, "args": {"External id": 7, ...}}
//! , {"ph": "X", "name": "aten::mm", "ts": ____, "dur": _, "args": {"External id": _, ...}}
//! ```
//!
//! A later event that has every byte of the pattern, and a plain number in each slot, is valid JSON
//! too. Its record is the earlier one with other numbers. Any other event goes to the parser, so
//! damage is noticed as before, and no result depends on which patterns a thread has seen.
//!
//! Only operators, API calls, GPU events, frames and arrows get patterns. Others, such as memory
//! events, are always parsed.

mod pattern;
mod tree;

use super::event::{Event, Phase};
use super::{Decoder, MIN_KEPT_BUILTIN_NS};
use crate::names::Tag;
use crate::read::kineto::anchor::{Anchor, AnchorKind};
use crate::read::kineto::json::{TapeBuffers, Text, Value, leading_comma, next_boundary};
use crate::read::kineto::records::{Records, Seen};
use crate::read::kineto::strip::may_be_annotated;
use crate::read::nvtx::NvtxName;
use crate::trace::{Frame, GpuEvent, Label, Launch, Op, Span};
use pattern::{Filled, pattern_of};
use std::ops::Range;
use tree::PatternTree;

/// Keeping an event's pattern takes about as much time as this many repeats save. Parsing an event
/// by itself, and not with its chunk, costs one more.
const COST_OF_PATTERN: i32 = 2;
/// What new events may cost, in repeats, before the patterns are given up for a while.
const MAX_CREDIT: i32 = 20_000;
/// For this many chunks. A trace in which nothing repeats is then only a few percent slower.
const PAUSE_IN_CHUNKS: usize = 400;

/// What an event was decoded to.
#[derive(Clone, Copy)]
enum Known {
    /// It is of a type that is never analysed, such as an arrow from a launch to its kernel.
    Ignored,
    /// The frame of a built-in function, which is dropped if it is short.
    ShortBuiltin,
    Frame(Frame),
    Op(Op),
    Launch(Launch),
    Gpu(GpuEvent),
}

/// The events that one thread has seen.
pub(crate) struct Repeats {
    patterns: PatternTree<Known>,
    credit: i32,
    paused_chunks: usize,
}

impl Repeats {
    pub fn new() -> Self {
        Self {
            patterns: PatternTree::new(),
            credit: MAX_CREDIT,
            paused_chunks: 0,
        }
    }

    /// The records of a chunk. It is `None` if the chunk is to be parsed as a whole, because it has
    /// damage or earlier annotations, or because too little repeats.
    pub fn decode(
        &mut self,
        chunk: &[u8],
        tape: &mut TapeBuffers,
        decoder: &mut Decoder,
    ) -> Option<Records> {
        if self.credit < 0 {
            *self = Self::new();
            self.paused_chunks = PAUSE_IN_CHUNKS;
        }
        if self.paused_chunks > 0 {
            self.paused_chunks -= 1;
            return None;
        }

        let mut out = Records::default();
        let mut start = 0;
        while start < chunk.len() {
            if let Some((known, filled)) = self.patterns.find(chunk, start)
                && add_repeat(known, &filled, &mut out).is_some()
            {
                self.credit = MAX_CREDIT.min(self.credit + 1);
                start = filled.end;
            } else {
                self.credit -= 1;
                let end = next_boundary(chunk, start).unwrap_or(chunk.len());
                self.decode_new(chunk, start..end, tape, decoder, &mut out)?;
                start = end;
            }
        }
        Some(out)
    }

    /// Parses a part of the chunk, which is nearly always one event, and keeps its pattern.
    fn decode_new(
        &mut self,
        chunk: &[u8],
        part: Range<usize>,
        tape: &mut TapeBuffers,
        decoder: &mut Decoder,
        out: &mut Records,
    ) -> Option<()> {
        // The parser never sees a leading comma. That of the chunk has been checked already.
        let has_comma = leading_comma(&chunk[part.clone()]).is_some();
        if (part.start > 0 && !has_comma) || may_be_annotated(&chunk[part.clone()]) {
            return None;
        }
        let before = Tally::of(out);
        tape.with_events_in(chunk, part.clone(), |events, text| {
            let first = events.items().next()?;
            decoder.decode_into(events, text, out).ok()?;
            if has_comma
                && let Some(known) = before.what_was_added(first, text, out)
                && let Some(pattern) =
                    pattern_of(first, text, part, matches!(known, Known::ShortBuiltin))
            {
                self.patterns.insert(&pattern, known);
                self.credit -= COST_OF_PATTERN;
            }
            Some(())
        })?
    }
}

/// How much a chunk's records hold at some moment.
struct Tally {
    seen: Seen,
    frames: usize,
    ops: usize,
    launches: usize,
    gpu: usize,
}

impl Tally {
    fn of(records: &Records) -> Self {
        Self {
            seen: records.seen,
            frames: records.events.frames.len(),
            ops: records.events.ops.len(),
            launches: records.events.launches.len(),
            gpu: records.events.gpu.len(),
        }
    }

    /// What decoding `json` has added to the records since, if a repeat would add just the same.
    fn what_was_added(&self, json: Value, text: Text, now: &Records) -> Option<Known> {
        let is_frame = now.seen.python_frames > self.seen.python_frames;
        let one_plain_event = Seen {
            events: self.seen.events + 1,
            python_frames: now.seen.python_frames,
            ..self.seen
        };
        if now.seen != one_plain_event {
            return None;
        }
        let event = Event::new(json, text);
        match event.phase {
            Phase::Other => return Some(Known::Ignored),
            Phase::Complete => {}
            _ => return None,
        }
        if is_frame {
            return match (
                Tag::BuiltinFrame.fits(event.name),
                now.events.frames.get(self.frames),
            ) {
                (true, None) => Some(Known::ShortBuiltin),
                (false, Some(&frame)) => Some(Known::Frame(frame)),
                _ => None,
            };
        }
        // The ids of an NVTX range are in its name.
        let is_nvtx = NvtxName::parse(event.name).is_some()
            || event.args.members().any(|(key, _)| key == "NVTX name");
        if is_nvtx || event.anchor().kind() != AnchorKind::Args {
            return None;
        }
        let events = &now.events;
        let op = events.ops.get(self.ops).copied().map(Known::Op);
        let launch = events
            .launches
            .get(self.launches)
            .copied()
            .map(Known::Launch);
        op.or(launch)
            .or(events.gpu.get(self.gpu).copied().map(Known::Gpu))
    }
}

/// Adds the record of a repeated event. It is `None`, and adds nothing, if the parser must decide.
#[inline]
fn add_repeat(known: &Known, filled: &Filled, out: &mut Records) -> Option<()> {
    // As in the decoder, an id of 0 stands for none.
    let id = |slot: Option<i64>, without_slot: Option<Label>| match slot {
        Some(0) => None,
        Some(id) => Some(Label::number(id)),
        None => without_slot,
    };
    match *known {
        Known::Ignored => {}
        Known::ShortBuiltin if filled.duration? < MIN_KEPT_BUILTIN_NS => {
            out.seen.python_frames += 1
        }
        Known::ShortBuiltin => return None,
        Known::Frame(frame) => {
            out.events.frames.push(Frame {
                span: span(filled)?,
                ..frame
            });
            out.seen.python_frames += 1;
        }
        Known::Op(op) => {
            out.events.ops.push(Op {
                span: span(filled)?,
                external: id(filled.external, op.external),
                sequence: filled.sequence.map(Label::number).or(op.sequence),
                ..op
            });
            out.op_anchors
                .push(Anchor::new(filled.args_start, AnchorKind::Args));
        }
        Known::Launch(launch) => out.events.launches.push(Launch {
            span: span(filled)?,
            external: id(filled.external, launch.external),
            correlation: id(filled.correlation, launch.correlation),
            ..launch
        }),
        Known::Gpu(event) => {
            out.events.gpu.push(GpuEvent {
                span: span(filled)?,
                external: id(filled.external, event.external),
                correlation: id(filled.correlation, event.correlation),
                ..event
            });
            out.gpu_anchors
                .push(Anchor::new(filled.args_start, AnchorKind::Args));
        }
    }
    out.seen.events += 1;
    Some(())
}

#[inline]
fn span(filled: &Filled) -> Option<Span> {
    let start = filled.start?;
    Some(Span {
        start,
        end: start + filled.duration?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::symbols::SymbolCache;
    use proptest::prelude::*;
    use std::sync::Mutex;

    /// Events with every kind of slot. The last has a key twice, and so gets no pattern. Each `#` is a number.
    const EVENTS: [&str; 9] = [
        r#"{"ph": "f", "id": #, "ts": #, "args": {"Python parent id": #, "Python module id": #}}"#,
        r#"{"ph": "X", "cat": "gpu_memcpy", "ts": #, "dur": #, "args": {"queued": #, "memory bandwidth (GB/s)": #}}"#,
        r#"{"ph": "X", "cat": "Runtime", "ts": #, "dur": 1, "args": {"external id": #, "correlationId": #, "Record function id": #}}"#,
        r#"{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": #, "dur": #, "args": {"External id": #, "Sequence number": #}}"#,
        r#"{"ph": "X", "cat": "cuda_runtime", "name": "cudaFree", "ts": #, "dur": #, "args": {"correlation": #, "Ev Idx": #}}"#,
        r#"{"args": {"External id": #, "correlation": #}, "cat": "kernel", "dur": #, "name": "gemm", "ph": "X", "ts": #}"#,
        r#"{"ph": "X", "cat": "python_function", "name": "a.py(1): f", "ts": #, "dur": #, "args": {"Python id": #, "Ev Idx": #}}"#,
        r#"{"ph": "X", "cat": "python_function", "name": "<built-in f at 0x#>", "ts": #, "dur": #, "args": {"Python id": #}}"#,
        r#"{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": #, "dur": #, "args": {"External id": #, "External id": #}}"#,
    ];
    /// Most are plain. The others are unusual, and the last four are not JSON.
    const NUMBERS: [&str; 20] = [
        "0",
        "7",
        "42",
        "900",
        "3",
        "15",
        "8",
        "1.5",
        "0.125",
        "1700000000000000.001",
        "9999999999999999",
        "1.23456",
        "-1",
        "1e3",
        "null",
        "\"5\"",
        "007",
        "1.",
        "1,5",
        "",
    ];

    fn text_of(records: &Records) -> String {
        let events = &records.events;
        let tables = (
            &events.ops,
            &events.launches,
            &events.gpu,
            &events.frames,
            &events.producers,
            events.waits.len(),
            events.memory.len(),
            records.edges.len(),
        );
        format!(
            "{tables:?} {:?} {:?} {:?}",
            records.op_anchors, records.gpu_anchors, records.seen
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_repeat_gives_what_the_parser_gives(
            events in prop::collection::vec((0..EVENTS.len(), [0..NUMBERS.len(), 0..8_usize, 0..8_usize, 0..8_usize], 0..4_usize), 1..60),
        ) {
            let symbols = Mutex::default();
            let mut decoder = Decoder::new(SymbolCache::new(&symbols), None);
            let mut tape = TapeBuffers::new();
            let mut repeats = Repeats::new();
            for (event, mut numbers, rotation) in events {
                numbers.rotate_left(rotation);
                let mut text = format!(", {}", EVENTS[event]);
                for number in numbers {
                    text = text.replacen('#', NUMBERS[number], 1);
                }
                let chunk = text.repeat(2).into_bytes();

                let mut parsed = Records::default();
                let is_valid = tape.with_events(&chunk, |events, text| decoder.decode_into(events, text, &mut parsed)).is_some();
                let repeated = repeats.decode(&chunk, &mut tape, &mut decoder);
                prop_assert_eq!(repeated.as_ref().map(text_of), is_valid.then(|| text_of(&parsed)), "{}", text);
            }
        }
    }

    #[test]
    fn no_damaged_byte_passes_for_a_repeat() {
        let symbols = Mutex::default();
        let mut decoder = Decoder::new(SymbolCache::new(&symbols), None);
        let mut tape = TapeBuffers::new();
        for pair in EVENTS.windows(2) {
            let whole = format!(", {}, {}", pair[0], pair[1])
                .replace('#', "12")
                .into_bytes();
            for at in 1..whole.len() {
                let mut repeats = Repeats::new();
                repeats.decode(&whole, &mut tape, &mut decoder).unwrap();
                for damage in [&b""[..], b"0", b" ", b",", b"\"", b"}", b"\x01"] {
                    let chunk = [&whole[..at], damage, &whole[at + 1..]].concat();
                    let Some(repeated) = repeats.decode(&chunk, &mut tape, &mut decoder) else {
                        continue;
                    };
                    let mut parsed = Records::default();
                    let outcome = tape.with_events(&chunk, |events, text| {
                        decoder.decode_into(events, text, &mut parsed)
                    });
                    assert!(outcome.is_some(), "{}", String::from_utf8_lossy(&chunk));
                    assert_eq!(text_of(&repeated), text_of(&parsed));
                }
            }
        }
    }

    #[test]
    fn only_the_first_of_several_like_events_is_parsed() {
        let symbols = Mutex::default();
        let mut decoder = Decoder::new(SymbolCache::new(&symbols), None);
        for event in &EVENTS[..EVENTS.len() - 1] {
            let mut repeats = Repeats::new();
            let chunk = ["1", "22", "333"]
                .map(|number| format!(", {}", event.replace('#', number)))
                .concat();
            repeats
                .decode(chunk.as_bytes(), &mut TapeBuffers::new(), &mut decoder)
                .unwrap();
            assert_eq!(
                repeats.credit,
                MAX_CREDIT - 1 - COST_OF_PATTERN + 2,
                "{event}"
            );
        }
    }
}
