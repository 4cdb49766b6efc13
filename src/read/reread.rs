//! Pass 2: the same batches again, as valid JSON, without parsing those that were sound.

use super::anchor::Anchor;
use super::batches::Batch;
use super::layout::{BatchLayout, Layout};
use super::parser::{TapeBuffers, leading_comma};
use super::problem::Problem;
use super::repair::repair;
use super::source::{Progress, Source, Stream};
use super::strip::without_annotations;
use crate::error::Result;
use crate::trace::Subject;
use std::io::Read;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Rereader<'a> {
    name: &'a str,
    stream: Stream<'static>,
    batches: std::iter::Enumerate<std::slice::Iter<'a, BatchLayout>>,
}

pub(crate) struct RawBatch<'a> {
    name: &'a str,
    batch: Batch,
    layout: &'a BatchLayout,
}

impl<'a> Rereader<'a> {
    pub fn open(
        source: &'a Source,
        layout: &'a Layout,
        progress: Option<Progress>,
    ) -> Result<Self> {
        let mut stream = source
            .open(progress)
            .map_err(|error| Problem::from(error).into_error(source.name()))?;
        let mut head = vec![0; layout.head_length];
        if stream.read_exact(&mut head).is_err() || xxh3_64(&head) != layout.head_checksum {
            return Err(Problem::Changed.into_error(source.name()));
        }
        Ok(Self {
            name: source.name(),
            stream,
            batches: layout.batches.iter().enumerate(),
        })
    }
}

impl<'a> Iterator for Rereader<'a> {
    type Item = Result<RawBatch<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (index, layout) = self.batches.next()?;
        let mut bytes = vec![0; layout.length];
        if self.stream.read_exact(&mut bytes).is_err() {
            return Some(Err(Problem::Changed.into_error(self.name)));
        }
        let batch = Batch {
            bytes,
            offset: 0,
            is_first: index == 0,
            is_last: layout.is_last,
        };
        Some(Ok(RawBatch {
            name: self.name,
            batch,
            layout,
        }))
    }
}

impl RawBatch<'_> {
    /// The operators and GPU events of this batch, in the order of its text.
    pub fn subjects(&self, whole: &Layout) -> Vec<(Anchor, Subject)> {
        let op = |place| {
            (
                whole.op_anchors.get(place),
                Subject::Op(whole.ops_in_file.get(place)),
            )
        };
        let gpu_event = |id| (whole.gpu_anchors.get(id), Subject::Gpu(id));
        let mut subjects: Vec<_> = self
            .layout
            .ops
            .iter()
            .map(op)
            .chain(self.layout.gpu.iter().map(gpu_event))
            .collect();
        subjects.sort_by_key(|(anchor, _)| anchor.offset());
        subjects
    }

    /// Whole events as valid JSON, free of earlier annotations.
    pub fn into_text(self) -> Result<Vec<u8>> {
        let changed = || Problem::Changed.into_error(self.name);
        if xxh3_64(&self.batch.bytes) != self.layout.checksum {
            return Err(changed());
        }
        let mut text = if self.layout.rewrites.repair {
            repair(&self.batch, true)
                .ok()
                .flatten()
                .ok_or_else(changed)?
                .text
        } else {
            self.batch.bytes
        };
        if self.layout.rewrites.strip {
            text = TapeBuffers::new()
                .with_events(&text, without_annotations)
                .flatten()
                .ok_or_else(changed)?;
        }
        if self.layout.opens_events
            && let Some(comma) = leading_comma(&text)
        {
            text[comma] = b' ';
        }
        Ok(text)
    }
}
