//! Copies the text of a chunk, and inserts annotations at the anchors that the first pass kept.
//!
//! Nothing is parsed, so every other byte stays as it was:
//!
//! ```text
//! {"name": "aten::mm", "args": {"External id": 7}}
//! {"name": "aten::mm", "args": {"rooftrace":{"flops":512},"External id": 7}}
//! ```

use crate::read::kineto::anchor::{AnchorKind, AnchoredEvent};
use crate::trace::{Subject, WorkId};
use serde::Serialize;
use std::ops::Range;

/// Says what to add to the operators and GPU events of a file.
pub(crate) trait Annotations: Sync {
    /// The value for the event's `args.rooftrace`, or `None` to leave the event as it is.
    fn of(&self, event: Subject) -> Option<impl Serialize>;
}

/// The valid JSON of a chunk, and where its operators and GPU events are.
pub(super) struct AnchoredText {
    /// In the order of the text.
    events: Vec<AnchoredEvent>,
    bytes: Vec<u8>,
}

impl AnchoredText {
    pub fn new(events: Vec<AnchoredEvent>, bytes: Vec<u8>) -> Self {
        Self { events, bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The id of the event that fills the range, if it is a GPU event.
    pub fn gpu_event_in(&self, range: Range<usize>) -> Option<WorkId> {
        self.events_in(range).next()?.subject.gpu()
    }

    /// Appends a range of the text to `out`, with an annotation in each event that has one.
    pub fn copy_annotated(
        &self,
        range: Range<usize>,
        annotations: &impl Annotations,
        out: &mut Vec<u8>,
    ) {
        let mut copied_until = range.start;
        for event in self.events_in(range.clone()) {
            let (before, after) = match event.anchor.kind() {
                AnchorKind::Nowhere => continue,
                AnchorKind::Args => (r#""rooftrace":"#, ","),
                AnchorKind::EmptyArgs => (r#""rooftrace":"#, ""),
                AnchorKind::NoArgs => (r#""args":{"rooftrace":"#, "},"),
            };
            let Some(annotation) = annotations.of(event.subject) else {
                continue;
            };
            let offset = event.anchor.offset();
            out.extend_from_slice(&self.bytes[copied_until..offset]);
            out.extend_from_slice(before.as_bytes());
            // This cannot fail: text and numbers always serialise, and a vector takes every write.
            let _ = serde_json::to_writer(&mut *out, &annotation);
            out.extend_from_slice(after.as_bytes());
            copied_until = offset;
        }
        out.extend_from_slice(&self.bytes[copied_until..range.end]);
    }

    fn events_in(&self, range: Range<usize>) -> impl Iterator<Item = &AnchoredEvent> {
        let first = self
            .events
            .partition_point(|event| event.anchor.offset() < range.start);
        self.events[first..]
            .iter()
            .take_while(move |event| event.anchor.offset() < range.end)
    }
}
