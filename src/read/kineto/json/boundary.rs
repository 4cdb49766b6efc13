//! Guesses where one event ends and the next begins, without parsing what lies before.
//!
//! A boundary is the offset just after a closing brace that is followed by an object which opens
//! with one of an event's keys, and which has a phase:
//!
//! ```text
//! ... "args": {"bytes": 8}}, {"name": "aten::mm", "ph": "X", ...
//!                          ^ boundary
//! ```
//!
//! An array of event-like objects inside `args` fools the guess. The chunk before such a boundary
//! then fails to parse, and is joined with the next.

use super::scan::{contains, key_at, skip_blanks, skip_comma};
use memchr::{memchr_iter, memrchr_iter};

/// The key of the array of events, with its quotes.
pub(crate) const EVENTS_KEY: &[u8] = b"\"traceEvents\"";
/// The key of the phase, with its quotes. The phase is an event's type, and every event has one.
pub(crate) const PHASE_KEY: &[u8] = b"\"ph\"";

/// The keys that the Chrome format gives to an event itself.
const EVENT_KEYS: [&[u8]; 15] = [
    b"ph", b"cat", b"name", b"pid", b"tid", b"ts", b"dur", b"args", b"id", b"bp", b"s", b"tts",
    b"tdur", b"cname", b"sf",
];

pub(crate) fn is_event_key(key: &[u8]) -> bool {
    EVENT_KEYS.contains(&key)
}

/// The last boundary in the bytes.
pub(crate) fn last_boundary(bytes: &[u8]) -> Option<usize> {
    let mut next_candidate = bytes.len();
    for brace in memrchr_iter(b'}', bytes) {
        if !may_end_event(bytes, brace) {
            continue;
        }
        if contains(&bytes[brace..next_candidate], PHASE_KEY) {
            return Some(brace + 1);
        }
        next_candidate = brace;
    }
    None
}

/// The first boundary after `from`.
pub(crate) fn next_boundary(bytes: &[u8], from: usize) -> Option<usize> {
    let rest = &bytes[from..];
    let mut candidates = memchr_iter(b'}', rest)
        .filter(|&brace| may_end_event(rest, brace))
        .peekable();
    while let Some(brace) = candidates.next() {
        let next_candidate = candidates.peek().copied().unwrap_or(rest.len());
        if contains(&rest[brace..next_candidate], PHASE_KEY) {
            return Some(from + brace + 1);
        }
    }
    None
}

/// Whether the `}` at `brace` is followed by an object that opens with an event's key. The comma
/// between the two may be missing.
fn may_end_event(bytes: &[u8], brace: usize) -> bool {
    let next = skip_comma(bytes, brace + 1);
    bytes.get(next) == Some(&b'{')
        && key_at(bytes, skip_blanks(bytes, next + 1)).is_some_and(is_event_key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_without_a_phase_make_no_boundary() {
        let first = r#"{"ph": "M"}"#;
        let text = format!(r#"{first}, {{"ph": "X", "args": [{{"id": 1}}, {{"id": 2}}]}}"#);
        assert_eq!(last_boundary(text.as_bytes()), Some(first.len()));
        assert_eq!(next_boundary(text.as_bytes(), 0), Some(first.len()));
        assert_eq!(next_boundary(text.as_bytes(), first.len()), None);
    }
}
