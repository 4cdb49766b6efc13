//! Finds where one event ends and the next begins, without parsing what lies before.

use memchr::{memchr_iter, memmem, memrchr_iter};
use serde::de::IgnoredAny;
use std::ops::Range;

const EVENT_KEYS: [&[u8]; 15] = [
    b"ph", b"cat", b"name", b"pid", b"tid", b"ts", b"dur", b"args", b"id", b"bp", b"s", b"tts",
    b"tdur", b"cname", b"sf",
];

pub(crate) fn is_event_key(key: &[u8]) -> bool {
    EVENT_KEYS.contains(&key)
}

pub(crate) fn skip_blanks(bytes: &[u8], from: usize) -> usize {
    let rest = bytes.get(from..).unwrap_or_default();
    from + rest
        .iter()
        .take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'))
        .count()
}

/// The key, if a short `"key":` starts at `at`.
pub(crate) fn key_at(bytes: &[u8], at: usize) -> Option<&[u8]> {
    let rest = bytes.get(at..)?.strip_prefix(b"\"")?;
    let length = rest
        .iter()
        .take(128)
        .position(|&byte| byte == b'"' || byte == b'\n')?;
    (rest[length] == b'"' && rest.get(skip_blanks(rest, length + 1)) == Some(&b':'))
        .then(|| &rest[..length])
}

/// Whether the `}` at `brace` is followed by an object that opens with an event's key.
fn may_end_event(bytes: &[u8], brace: usize) -> bool {
    let mut at = skip_blanks(bytes, brace + 1);
    if bytes.get(at) == Some(&b',') {
        at = skip_blanks(bytes, at + 1);
    }
    bytes.get(at) == Some(&b'{')
        && key_at(bytes, skip_blanks(bytes, at + 1)).is_some_and(is_event_key)
}

fn has_phase(bytes: &[u8]) -> bool {
    memmem::find(bytes, b"\"ph\"").is_some()
}

/// The offset just after the last event that another follows. This is a guess: an array of
/// event-like objects inside `args` fools it, and the chunk before it then fails to parse.
pub(crate) fn last_boundary(bytes: &[u8]) -> Option<usize> {
    let mut next = bytes.len();
    let mut candidates = memrchr_iter(b'}', bytes).filter(|&brace| may_end_event(bytes, brace));
    candidates
        .find(|&brace| has_phase(&bytes[brace..std::mem::replace(&mut next, brace)]))
        .map(|brace| brace + 1)
}

/// The first such guess after `from`.
pub(crate) fn next_boundary(bytes: &[u8], from: usize) -> Option<usize> {
    let bytes = &bytes[from..];
    let mut candidates = memchr_iter(b'}', bytes)
        .filter(|&brace| may_end_event(bytes, brace))
        .peekable();
    while let Some(brace) = candidates.next() {
        if has_phase(&bytes[brace..candidates.peek().copied().unwrap_or(bytes.len())]) {
            return Some(from + brace + 1);
        }
    }
    None
}

/// How a strict reading of the value at the start of some bytes goes.
pub(crate) enum Extent {
    Whole(usize),
    /// Sound so far, but the bytes run out.
    Unfinished,
    /// Invalid after about this many bytes.
    Invalid(usize),
}

pub(crate) fn value_extent(bytes: &[u8]) -> Extent {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Extent::Whole(values.byte_offset()),
        Some(Err(error)) if !error.is_eof() => {
            let line_start = error
                .line()
                .checked_sub(2)
                .and_then(|breaks| memchr_iter(b'\n', bytes).nth(breaks));
            Extent::Invalid(line_start.map_or(0, |at| at + 1) + error.column().saturating_sub(1))
        }
        _ => Extent::Unfinished,
    }
}

/// The events of a valid chunk.
pub(crate) fn event_ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end
            + text[end..]
                .iter()
                .position(|byte| !byte.is_ascii_whitespace() && *byte != b',')?;
        let Extent::Whole(length) = value_extent(&text[start..]) else {
            return None;
        };
        end = start + length;
        Some(start..end)
    })
}
