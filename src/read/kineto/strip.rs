//! Removes what an earlier `annotate` added, so that annotating again gives the same bytes.
//!
//! The additions are the events of the category `rooftrace`, and the member `rooftrace` in the
//! `args` of other events.

use super::json::{Text, Validity, Value, event_ranges, skip_blanks, validity};
use memchr::memmem;
use std::ops::Range;

/// Both the category of our events, and our key in `args`.
const OUR_NAME: &str = "rooftrace";

/// A quick test that spares most chunks a second parsing.
pub(super) fn may_be_annotated(text: &[u8]) -> bool {
    memmem::find(text, b"\"rooftrace\"").is_some()
}

/// The text of a chunk without our additions, or `None` if it has none.
pub(super) fn without_annotations(events: Value, text: Text) -> Option<Vec<u8>> {
    let cuts = additions(events, text);
    if cuts.is_empty() {
        return None;
    }
    let mut kept = Vec::with_capacity(text.bytes.len());
    let mut from = 0;
    for cut in cuts {
        // Two neighbouring cuts may both claim the comma between them.
        kept.extend(&text.bytes[from..cut.start.max(from)]);
        from = cut.end;
    }
    kept.extend(&text.bytes[from..]);
    Some(kept)
}

/// The ranges of the text that hold our additions, in order.
fn additions(events: Value, text: Text) -> Vec<Range<usize>> {
    // The tape does not say where an event ends. Finding the ends takes another scan of the text,
    // which only a chunk with events of ours needs.
    let mut event_ends = Vec::new();
    if events.items().any(is_our_event) {
        event_ends.extend(event_ranges(text.bytes).map(|event| event.end));
    }
    let mut cuts = Vec::new();
    let mut previous_end = 0;
    for (index, event) in events.items().enumerate() {
        let end = event_ends.get(index).copied().unwrap_or(0);
        if is_our_event(event) {
            // The comma before the event goes with it.
            cuts.push(previous_end..end);
        } else {
            cuts.extend(our_keys(event).filter_map(|key| member_range(text, key)));
        }
        previous_end = end;
    }
    cuts
}

fn is_our_event(event: Value) -> bool {
    event
        .members()
        .any(|(key, value)| key == "cat" && value.text() == Some(OUR_NAME))
}

/// Our keys in an event's `args`. JSON allows a key to repeat, so there may be several.
fn our_keys<'t>(event: Value<'t>) -> impl Iterator<Item = &'t str> {
    event
        .members()
        .filter(|(key, _)| *key == "args")
        .flat_map(|(_, args)| args.members())
        .map(|(key, _)| key)
        .filter(|key| *key == OUR_NAME)
}

/// The range of an object's member, together with the comma before it or else the one after it.
fn member_range(text: Text, key: &str) -> Option<Range<usize>> {
    let start = text.key_start(key);
    let value_start = text.value_start(key);
    let Validity::Whole { length } = validity(&text.bytes[value_start..]) else {
        return None;
    };
    let end = value_start + length;

    let before = text.bytes[..start].trim_ascii_end();
    if before.ends_with(b",") {
        return Some(before.len() - 1..end);
    }
    let next = skip_blanks(text.bytes, end);
    if text.bytes.get(next) == Some(&b',') {
        return Some(start..next + 1);
    }
    Some(start..end)
}
