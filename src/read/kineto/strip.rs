//! Removes what an earlier `annotate` added, so that annotating again gives the same bytes.

use crate::read::kineto::json::boundary::{Extent, event_ranges, skip_blanks, value_extent};
use crate::read::kineto::json::tape::{Text, Value};
use memchr::memmem;
use std::ops::Range;

const OURS: &str = "rooftrace";

pub(crate) fn may_be_annotated(text: &[u8]) -> bool {
    memmem::find(text, b"\"rooftrace\"").is_some()
}

/// The text without our events and our key in `args`, if it has either.
pub(crate) fn without_annotations(events: Value, text: Text) -> Option<Vec<u8>> {
    let is_ours = |event: Value| {
        event
            .members()
            .any(|(key, value)| key == "cat" && value.text() == Some(OURS))
    };
    let mut cuts: Vec<Range<usize>> = Vec::new();
    let mut ranges = events
        .items()
        .any(is_ours)
        .then(|| event_ranges(text.bytes));
    let mut previous_end = 0;
    for event in events.items() {
        let end = ranges
            .as_mut()
            .and_then(Iterator::next)
            .map_or(0, |range| range.end);
        let with_separator = std::mem::replace(&mut previous_end, end)..end;
        if is_ours(event) {
            cuts.push(with_separator);
            continue;
        }
        let args = event
            .members()
            .filter(|(key, _)| *key == "args")
            .flat_map(|(_, args)| args.members());
        cuts.extend(
            args.filter(|(key, _)| *key == OURS)
                .filter_map(|(key, _)| member_range(text, key)),
        );
    }
    let mut kept = Vec::with_capacity(text.bytes.len());
    let mut from = 0;
    for cut in &cuts {
        kept.extend(&text.bytes[from..cut.start.max(from)]);
        from = cut.end;
    }
    kept.extend(&text.bytes[from..]);
    (!cuts.is_empty()).then_some(kept)
}

/// The member with one of the commas beside it.
fn member_range(text: Text, key: &str) -> Option<Range<usize>> {
    let start = text.key_start(key);
    let value = text.value_start(key);
    let Extent::Whole(length) = value_extent(&text.bytes[value..]) else {
        return None;
    };
    let next = skip_blanks(text.bytes, value + length);
    let before = text.bytes[..start].trim_ascii_end();
    Some(match (before.last(), text.bytes.get(next)) {
        (Some(b','), _) => before.len() - 1..value + length,
        (_, Some(b',')) => start..next + 1,
        _ => start..value + length,
    })
}
