//! Pass 2: the same chunks again, as valid JSON, without parsing those that were sound.

use crate::error::Result;
use crate::read::kineto::anchor::Anchor;
use crate::read::kineto::chunks::Chunk;
use crate::read::kineto::layout::{ChunkLayout, Layout};
use crate::read::kineto::parser::{TapeBuffers, leading_comma};
use crate::read::kineto::repair::repair;
use crate::read::kineto::strip::without_annotations;
use crate::read::problem::Problem;
use crate::read::source::{Progress, Source, Stream};
use crate::trace::Subject;
use std::io::Read;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Rereader<'a> {
    name: &'a str,
    stream: Stream<'static>,
    chunks: std::iter::Enumerate<std::slice::Iter<'a, ChunkLayout>>,
}

pub(crate) struct RawChunk<'a> {
    name: &'a str,
    chunk: Chunk,
    layout: &'a ChunkLayout,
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
            chunks: layout.chunks.iter().enumerate(),
        })
    }
}

impl<'a> Iterator for Rereader<'a> {
    type Item = Result<RawChunk<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (index, layout) = self.chunks.next()?;
        let mut bytes = vec![0; layout.length];
        if self.stream.read_exact(&mut bytes).is_err() {
            return Some(Err(Problem::Changed.into_error(self.name)));
        }
        let chunk = Chunk {
            bytes,
            offset: 0,
            is_first: index == 0,
            is_last: layout.is_last,
        };
        Some(Ok(RawChunk {
            name: self.name,
            chunk,
            layout,
        }))
    }
}

impl RawChunk<'_> {
    /// The operators and GPU events of this chunk, in the order of its text.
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
        if xxh3_64(&self.chunk.bytes) != self.layout.checksum {
            return Err(changed());
        }
        let mut text = if self.layout.rewrites.repair {
            repair(&self.chunk, true)
                .ok()
                .flatten()
                .ok_or_else(changed)?
                .text
        } else {
            self.chunk.bytes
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
