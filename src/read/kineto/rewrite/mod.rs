//! Writes a Kineto trace again, with changes. This is the second pass over the file.
//!
//! The caller says what to change in the terms of the [`Trace`](crate::trace::Trace), as [`Edits`],
//! and gets JSON text back. The text comes in pieces that can be made on any thread, and that form
//! a valid trace when they are joined in this order:
//!
//! ```text
//! Rewriter::opening     the metadata, up to the bracket that opens the events
//! Rewriter::rewrite     once for each chunk of the file's events
//! Rewriter::counters    any number of times
//! Rewriter::closing     the closing bracket, and the metadata after it
//! ```
//!
//! To merge several files, use the opening and the closing of the first, and give each file a
//! [`Relocation`]. [`process_names`] and [`collective_flows`] can then stand between any two
//! pieces.

mod added;
mod outline;
mod relocate;
mod reread;
mod splice;

pub(crate) use added::{
    CounterSample, Flow, FlowEnd, GapMark, NamedProcess, ProcessId, collective_flows, process_names,
};
pub(super) use added::{PART_MARK, timestamp};
pub(crate) use outline::Outline;
pub(crate) use relocate::Relocation;
pub(crate) use reread::RawChunk;
pub(crate) use splice::Annotations;

use super::json::event_ranges;
use super::layout::ByteLayout;
use crate::error::Result;
use crate::read::source::{Progress, Source};
use added::EVENT_SEPARATOR;
use outline::is_python_frame;
use reread::Rereader;
use splice::AnchoredText;
use std::ops::Range;

/// Chooses the events that stay in the trace.
pub(crate) trait EventFilter: Sync {
    fn keeps(&self, event: Outline) -> bool;
}

/// What to change in the events of one file.
pub(crate) struct Edits<'a, A> {
    pub annotations: A,
    /// `None` keeps every event, and spares parsing them.
    pub filter: Option<Box<dyn EventFilter + 'a>>,
    pub without_python_frames: bool,
    /// Set for a file that is merged with others.
    pub relocation: Option<Relocation>,
}

/// Applies [`Edits`] to one file.
pub(crate) struct Rewriter<'a, A> {
    source: &'a Source,
    layout: &'a ByteLayout,
    edits: Edits<'a, A>,
}

impl<'a, A: Annotations> Rewriter<'a, A> {
    pub fn new(source: &'a Source, layout: &'a ByteLayout, edits: Edits<'a, A>) -> Self {
        Self {
            source,
            layout,
            edits,
        }
    }

    /// The text before the events. `format` describes the annotations, and gets an event of its own
    /// either here or in [`Self::closing`].
    pub fn opening(&self, format: &serde_json::Value) -> Vec<u8> {
        let mut text = self.layout.head.clone();
        if !self.keeps_separators() {
            // With our event first, every event that is kept can follow a comma.
            text.extend(added::format_event(format).as_bytes());
        }
        if let Some(part) = format.get("selection") {
            text.extend(added::part_event(part).as_bytes());
        }
        text
    }

    /// The text after the events. `format` must be the one given to [`Self::opening`].
    pub fn closing(&self, format: &serde_json::Value) -> Vec<u8> {
        let mut text = Vec::new();
        if self.keeps_separators() {
            text.push(b',');
            text.extend(added::format_event(format).as_bytes());
        }
        text.extend(&self.layout.tail);
        text
    }

    /// Opens the source again, and reads it in the chunks of the first pass.
    pub fn chunks(&self, progress: Option<Progress>) -> Result<Rereader<'a>> {
        Rereader::open(self.source, self.layout, progress)
    }

    /// The events of one chunk, with all edits made. Fails if the file has changed since the first
    /// pass.
    pub fn rewrite(&self, chunk: RawChunk) -> Result<Vec<u8>> {
        let text = AnchoredText::new(chunk.anchors(self.layout), chunk.into_text()?);
        let length = text.bytes().len();
        let annotations = &self.edits.annotations;
        let mut out = Vec::with_capacity(length + length / 4);
        if self.keeps_every_event() {
            text.copy_annotated(0..length, annotations, &mut out);
        } else {
            for event in event_ranges(text.bytes()) {
                if self.keeps(&text, event.clone()) {
                    out.extend_from_slice(EVENT_SEPARATOR.as_bytes());
                    text.copy_annotated(event, annotations, &mut out);
                }
            }
        }
        Ok(self.relocated(out))
    }

    /// An event for each sample. Their times and processes are those of the original file.
    pub fn counters(&self, samples: &[CounterSample]) -> Vec<u8> {
        self.relocated(added::counter_events(samples))
    }

    /// An event for each gap. Their times and processes are those of the original file.
    pub fn gap_marks(&self, marks: &[GapMark]) -> Vec<u8> {
        self.relocated(added::gap_events(marks))
    }

    fn keeps_every_event(&self) -> bool {
        self.edits.filter.is_none() && !self.edits.without_python_frames
    }

    /// Whether the file's own commas and blanks stay between its events. If not, each event is
    /// written after a comma of ours.
    fn keeps_separators(&self) -> bool {
        self.keeps_every_event() && self.edits.relocation.is_none()
    }

    /// Whether the event that fills a range of the text stays in the trace.
    fn keeps(&self, text: &AnchoredText, event: Range<usize>) -> bool {
        let json = &text.bytes()[event.clone()];
        if let Some(filter) = &self.edits.filter {
            let outline = match text.gpu_event_in(event) {
                Some(id) => Outline::GpuEvent(id),
                None => Outline::parse(json),
            };
            if !filter.keeps(outline) {
                return false;
            }
        }
        !(self.edits.without_python_frames && is_python_frame(json))
    }

    fn relocated(&self, events: Vec<u8>) -> Vec<u8> {
        match &self.edits.relocation {
            Some(relocation) => relocation.apply(&events),
            None => events,
        }
    }
}
