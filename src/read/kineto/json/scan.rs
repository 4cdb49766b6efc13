//! Small looks at JSON text, which may be damaged or may stop anywhere.

use memchr::{memchr_iter, memmem};
use serde::de::IgnoredAny;
use std::ops::Range;

/// How far [`key_at`] looks for a closing quote. A longer string is not taken for a key.
const MAX_KEY_BYTES: usize = 128;

/// Whether JSON allows the byte between its tokens.
#[inline]
pub(crate) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// The offset of the first byte at or after `from` that is no blank. It may be past the end.
pub(crate) fn skip_blanks(bytes: &[u8], from: usize) -> usize {
    let rest = bytes.get(from..).unwrap_or_default();
    from + rest.iter().take_while(|&&byte| is_blank(byte)).count()
}

/// Like [`skip_blanks`], but also passes over one comma and the blanks after it.
pub(crate) fn skip_comma(bytes: &[u8], from: usize) -> usize {
    let at = skip_blanks(bytes, from);
    match bytes.get(at) {
        Some(b',') => skip_blanks(bytes, at + 1),
        _ => at,
    }
}

/// The offset of the comma with which the text opens, if it does.
pub(crate) fn leading_comma(text: &[u8]) -> Option<usize> {
    let first = skip_blanks(text, 0);
    (text.get(first) == Some(&b',')).then_some(first)
}

pub(crate) fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memmem::find(bytes, part).is_some()
}

/// The key without its quotes, if a short `"key":` on one line starts at `at`.
pub(crate) fn key_at(bytes: &[u8], at: usize) -> Option<&[u8]> {
    let rest = bytes.get(at..)?.strip_prefix(b"\"")?;
    let length = rest
        .iter()
        .take(MAX_KEY_BYTES)
        .position(|&byte| byte == b'"' || byte == b'\n')?;
    if rest[length] != b'"' || rest.get(skip_blanks(rest, length + 1)) != Some(&b':') {
        return None;
    }
    Some(&rest[..length])
}

/// How a strict reading of the value at the start of some bytes goes.
pub(crate) enum Validity {
    /// The value is valid, and takes `length` bytes.
    Whole { length: usize },
    /// The value is valid so far, but the bytes run out.
    Unfinished,
    /// The value turns invalid at about the offset `at`.
    Invalid { at: usize },
}

pub(crate) fn validity(bytes: &[u8]) -> Validity {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Validity::Whole {
            length: values.byte_offset(),
        },
        Some(Err(error)) if !error.is_eof() => Validity::Invalid {
            at: line_start(bytes, error.line()) + error.column().saturating_sub(1),
        },
        _ => Validity::Unfinished,
    }
}

/// The offset at which a line starts. Lines count from 1.
fn line_start(bytes: &[u8], line: usize) -> usize {
    if line < 2 {
        return 0;
    }
    let line_feed_before = memchr_iter(b'\n', bytes).nth(line - 2);
    line_feed_before.map_or(0, |at| at + 1)
}

/// The range of each event in the text of a chunk, up to the first event that is not valid.
pub(crate) fn event_ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let separator_length = text[end..]
            .iter()
            .position(|byte| !byte.is_ascii_whitespace() && *byte != b',')?;
        let start = end + separator_length;
        let Validity::Whole { length } = validity(&text[start..]) else {
            return None;
        };
        end = start + length;
        Some(start..end)
    })
}
