//! Reads the chunks of the first pass again, and gives each as the text that its anchors refer to.
//!
//! A chunk that was valid and had no annotations is not parsed again. Checksums prove that the file
//! has not changed between the passes.

use crate::error::Result;
use crate::read::kineto::anchor::AnchoredEvent;
use crate::read::kineto::chunks::Chunk;
use crate::read::kineto::json::{TapeBuffers, leading_comma};
use crate::read::kineto::layout::{ByteLayout, ChunkLayout};
use crate::read::kineto::repair::{OpenEnd, repair};
use crate::read::kineto::strip::without_annotations;
use crate::read::problem::Problem;
use crate::read::source::{Progress, Source};
use crate::read::unpack::Stream;
use crate::trace::Subject;
use std::io::Read;
use xxhash_rust::xxh3::xxh3_64;

/// An iterator over the chunks of a file that has been read before.
pub(crate) struct Rereader<'a> {
    file_name: &'a str,
    stream: Stream<'static>,
    chunks: std::iter::Enumerate<std::slice::Iter<'a, ChunkLayout>>,
}

/// A chunk as it is in the file. Checking and repairing it is left to a worker thread.
pub(crate) struct RawChunk<'a> {
    file_name: &'a str,
    chunk: Chunk,
    layout: &'a ChunkLayout,
}

impl<'a> Rereader<'a> {
    /// Opens the source, and reads past the text before the events.
    pub(super) fn open(
        source: &'a Source,
        layout: &'a ByteLayout,
        progress: Option<Progress>,
    ) -> Result<Self> {
        let file_name = source.name();
        let mut stream = source
            .open(progress)
            .map_err(|error| Problem::from(error).into_error(file_name))?;
        let mut head = vec![0; layout.head_length];
        // The first pass could read these bytes, so a failure now is taken for a change.
        if stream.read_exact(&mut head).is_err() || xxh3_64(&head) != layout.head_checksum {
            return Err(Problem::Changed.into_error(file_name));
        }
        Ok(Self {
            file_name,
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
        // The first pass could read these bytes, so a failure now is taken for a change.
        if self.stream.read_exact(&mut bytes).is_err() {
            return Some(Err(Problem::Changed.into_error(self.file_name)));
        }
        let chunk = Chunk {
            bytes,
            // Offsets serve only to report damage, which the first pass has done.
            offset: 0,
            is_first: index == 0,
            is_last: layout.is_last,
        };
        Some(Ok(RawChunk {
            file_name: self.file_name,
            chunk,
            layout,
        }))
    }
}

impl RawChunk<'_> {
    /// The operators and GPU events of this chunk, in the order of its text.
    pub(super) fn anchors(&self, file: &ByteLayout) -> Vec<AnchoredEvent> {
        let ops = self.layout.ops.iter().map(|position| AnchoredEvent {
            anchor: file.op_anchors.get(position),
            subject: Subject::Op(file.ops_in_file.get(position)),
        });
        let gpu_events = self.layout.gpu.iter().map(|id| AnchoredEvent {
            anchor: file.gpu_anchors.get(id),
            subject: Subject::Gpu(id),
        });
        let mut events: Vec<_> = ops.chain(gpu_events).collect();
        events.sort_by_key(|event| event.anchor.offset());
        events
    }

    /// The chunk's whole events as valid JSON, free of earlier annotations.
    pub(super) fn into_text(self) -> Result<Vec<u8>> {
        let file_name = self.file_name;
        self.redo_first_pass()
            .ok_or_else(|| Problem::Changed.into_error(file_name))
    }

    /// Repairs and strips the text as the first pass did. Each step succeeded then, so `None` means
    /// that the bytes are no longer the same.
    fn redo_first_pass(self) -> Option<Vec<u8>> {
        if xxh3_64(&self.chunk.bytes) != self.layout.checksum {
            return None;
        }
        let mut text = if self.layout.was_repaired {
            let Ok(Some(repaired)) = repair(&self.chunk, OpenEnd::Mend) else {
                return None;
            };
            repaired.text
        } else {
            self.chunk.bytes
        };
        if self.layout.was_stripped {
            text = TapeBuffers::new()
                .with_events(&text, without_annotations)
                .flatten()?;
        }
        if self.layout.opens_events
            && let Some(comma) = leading_comma(&text)
        {
            text[comma] = b' ';
        }
        Some(text)
    }
}
