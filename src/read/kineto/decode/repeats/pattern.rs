//! Makes the pattern of an event, and reads the numbers in its slots.
//!
//! A pattern is the event's text, with one byte in place of each slot. Those bytes are control
//! characters, which valid JSON never has.

use crate::read::kineto::json::{Text, Value, plain_time, whole_number};
use memchr::memmem;
use std::ops::Range;

/// A number with more decimals is left to the parser.
const MAX_DECIMALS: usize = 18;
/// What comes before the address of an object in the name of a built-in method.
const BEFORE_ADDRESS: &[u8] = b" at 0x";

/// A place in a pattern where events differ.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Start,
    Duration,
    External,
    Correlation,
    Sequence,
    /// A number that the decoder never reads.
    Unread,
    /// The hexadecimal address in the name of a frame that is dropped.
    Address,
    /// It has no bytes, and only marks the place after the opening brace of `args`.
    ArgsStart,
}

/// What one event has in the slots of its pattern. Times are in nanoseconds.
#[derive(Default)]
pub(super) struct Filled {
    pub start: Option<i64>,
    pub duration: Option<i64>,
    pub external: Option<i64>,
    pub correlation: Option<i64>,
    pub sequence: Option<i64>,
    /// An offset in the chunk, like `end`.
    pub args_start: usize,
    pub end: usize,
}

impl Slot {
    const ALL: [Self; 8] = [
        Self::Start,
        Self::Duration,
        Self::External,
        Self::Correlation,
        Self::Sequence,
        Self::Unread,
        Self::Address,
        Self::ArgsStart,
    ];

    /// The slot that a byte of a pattern stands for, if any.
    pub fn of_byte(byte: u8) -> Option<Self> {
        Self::ALL.get(usize::from(byte)).copied()
    }

    fn of_member(key: &str) -> Option<Self> {
        match key {
            "ts" => Some(Self::Start),
            "dur" => Some(Self::Duration),
            "id" => Some(Self::Unread),
            "args" => Some(Self::ArgsStart),
            _ => None,
        }
    }

    fn of_arg(key: &str) -> Option<Self> {
        match key {
            "External id" | "external id" => Some(Self::External),
            "correlation" | "correlationId" => Some(Self::Correlation),
            "Sequence number" => Some(Self::Sequence),
            "Ev Idx"
            | "Python id"
            | "Python parent id"
            | "Python module id"
            | "Record function id"
            | "queued"
            | "memory bandwidth (GB/s)" => Some(Self::Unread),
            _ => None,
        }
    }

    /// Reads the slot's value from `at` on, and returns where it ends. It is `None` unless a plain
    /// number is there. Whatever follows that number is for the rest of the pattern to check.
    #[inline(always)]
    pub fn fill(self, text: &[u8], at: usize, filled: &mut Filled) -> Option<usize> {
        let rest = &text[at..];
        let (field, (value, length)) = match self {
            Self::Start => (&mut filled.start, plain_time(rest)?),
            Self::Duration => (&mut filled.duration, plain_time(rest)?),
            Self::External => (&mut filled.external, id(rest)?),
            Self::Correlation => (&mut filled.correlation, id(rest)?),
            Self::Sequence => (&mut filled.sequence, id(rest)?),
            Self::Unread => return Some(at + length_of_number(rest)?),
            Self::Address => {
                return Some(
                    at + rest
                        .iter()
                        .take_while(|byte| byte.is_ascii_hexdigit())
                        .count(),
                );
            }
            Self::ArgsStart => {
                filled.args_start = at;
                return Some(at);
            }
        };
        *field = Some(value);
        Some(at + length)
    }
}

#[inline(always)]
fn id(text: &[u8]) -> Option<(i64, usize)> {
    whole_number(text).map(|(value, length)| (value as i64, length))
}

/// The length of a whole number with any decimals after it.
#[inline]
fn length_of_number(text: &[u8]) -> Option<usize> {
    let (_, whole) = whole_number(text)?;
    if text.get(whole) != Some(&b'.') {
        return Some(whole);
    }
    let decimals = text[whole + 1..]
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    (1..=MAX_DECIMALS)
        .contains(&decimals)
        .then_some(whole + 1 + decimals)
}

/// The pattern of the `event` that is all of `part`. It is `None` for an unusual event, such as one
/// with a repeated key.
pub(super) fn pattern_of(
    event: Value,
    text: Text,
    part: Range<usize>,
    has_unread_name: bool,
) -> Option<Vec<u8>> {
    let mut places: Vec<(usize, Slot)> = Vec::new();
    for (key, value) in event.members() {
        places.extend(Slot::of_member(key).map(|slot| (text.value_start(key), slot)));
        if key == "args" {
            for (key, _) in value.members() {
                places.extend(Slot::of_arg(key).map(|slot| (text.value_start(key), slot)));
            }
        }
    }
    if has_unread_name && let Some(found) = memmem::find(&text.bytes[part.clone()], BEFORE_ADDRESS)
    {
        places.push((part.start + found + BEFORE_ADDRESS.len(), Slot::Address));
    }
    places.sort_unstable();
    if has_repeated_slot(&places) {
        return None;
    }

    let mut pattern = Vec::with_capacity(part.len());
    let mut copied = part.start;
    for (mut at, slot) in places {
        match (slot, text.bytes[at]) {
            (Slot::ArgsStart, b'{') => at += 1,
            (Slot::ArgsStart, _) => return None,
            (Slot::Address, _) | (_, b'0'..=b'9') => {}
            // A value such as `null` or -1 stays in the pattern.
            _ => continue,
        }
        let end = slot.fill(text.bytes, at, &mut Filled::default())?;
        let is_number = !matches!(slot, Slot::Address | Slot::ArgsStart);
        if is_number && matches!(text.bytes[end], b'0'..=b'9' | b'.' | b'e' | b'E') {
            return None;
        }
        pattern.extend(&text.bytes[copied..at]);
        pattern.push(slot as u8);
        copied = end;
    }
    pattern.extend(&text.bytes[copied..part.end]);
    pattern.ends_with(b"}").then_some(pattern)
}

fn has_repeated_slot(places: &[(usize, Slot)]) -> bool {
    let mut is_taken = [false; Slot::ALL.len()];
    let mut read_slots = places.iter().filter(|&&(_, slot)| slot != Slot::Unread);
    read_slots.any(|&(_, slot)| std::mem::replace(&mut is_taken[slot as usize], true))
}
