//! One chunk of a file's events, with what is added and without what is left out.

use super::fields::Fields;
use super::merge::Placement;
use super::window::Window;
use crate::api::File;
use crate::error::Result;
use crate::read::{AnchorKind, RawChunk, event_ranges, is_python_frame};
use std::ops::Range;

pub(super) struct Splicer<'a> {
    pub file: &'a File,
    /// One for each run in the file.
    pub fields: Vec<Option<Fields<'a>>>,
    pub window: Option<Window<'a>>,
    pub without_python: bool,
    /// For a rank on a job's timeline.
    pub placement: Option<Placement<'a>>,
}

impl Splicer<'_> {
    pub fn keeps_all(&self) -> bool {
        self.window.is_none() && !self.without_python
    }

    pub fn annotated(&self, chunk: RawChunk) -> Result<Vec<u8>> {
        let subjects = chunk.subjects(&self.file.layout);
        let text = chunk.into_text()?;

        let mut out = Vec::with_capacity(text.len() + text.len() / 4);
        let copy = |range: Range<usize>, out: &mut Vec<u8>| {
            let inside =
                &subjects[subjects.partition_point(|(anchor, _)| anchor.offset() < range.start)..];
            let mut from = range.start;
            for (anchor, subject) in inside
                .iter()
                .take_while(|(anchor, _)| anchor.offset() < range.end)
            {
                let (before, after): (&[u8], &[u8]) = match anchor.kind() {
                    AnchorKind::Nowhere => continue,
                    AnchorKind::Args => (b"\"rooftrace\":", b","),
                    AnchorKind::EmptyArgs => (b"\"rooftrace\":", b""),
                    AnchorKind::NoArgs => (b"\"args\":{\"rooftrace\":", b"},"),
                };
                let (run, subject) = self.file.place(*subject);
                if let Some(annotation) = self.fields[run]
                    .as_ref()
                    .and_then(|fields| fields.of(subject))
                {
                    out.extend_from_slice(&text[from..anchor.offset()]);
                    out.extend_from_slice(before);
                    // Text and numbers always serialise, and memory takes every write.
                    let _ = serde_json::to_writer(&mut *out, &annotation);
                    out.extend_from_slice(after);
                    from = anchor.offset();
                }
            }
            out.extend_from_slice(&text[from..range.end]);
        };
        if self.keeps_all() {
            copy(0..text.len(), &mut out);
            return Ok(out);
        }
        let kept = self.window.as_ref().map_or_else(
            || event_ranges(&text).collect(),
            |window| window.kept_events(&text, &subjects),
        );
        for range in kept
            .into_iter()
            .filter(|range| !(self.without_python && is_python_frame(&text[range.clone()])))
        {
            out.extend_from_slice(b",\n  ");
            copy(range, &mut out);
        }
        Ok(out)
    }

    pub fn placed(&self, events: Vec<u8>) -> Vec<u8> {
        let Some(placement) = &self.placement else {
            return events;
        };
        let mut out = Vec::with_capacity(events.len());
        event_ranges(&events).for_each(|range| placement.put(&events[range], &mut out));
        out
    }
}
