//! The reader's side table: where in the text each chunk and event lies, so that it can be found again.

use crate::error::Result;
use crate::read::kineto::anchor::Anchor;
use crate::read::kineto::parser::Rewrites;
use crate::read::problem::Problem;
use crate::trace::{Ids, OpsAsGiven, Packed, WorkId};
use xxhash_rust::xxh3::Xxh3;

#[derive(Clone, Debug)]
pub(crate) struct ChunkLayout {
    pub length: usize,
    pub checksum: u64,
    pub is_last: bool,
    /// No event precedes it, so it must not open with a comma.
    pub opens_events: bool,
    pub rewrites: Rewrites,
    pub ops: Ids<u32>,
    pub gpu: Ids<WorkId>,
}

pub(crate) struct Layout {
    /// Valid text up to the bracket that opens the events.
    pub head: Vec<u8>,
    /// Valid text from the end of the last event on.
    pub tail: Vec<u8>,
    pub(crate) head_length: usize,
    pub(crate) head_checksum: u64,
    pub(crate) chunks: Vec<ChunkLayout>,
    pub(crate) ops_in_file: OpsAsGiven,
    /// In the order of the file.
    pub(crate) op_anchors: Packed<u32, Anchor>,
    pub(crate) gpu_anchors: Packed<WorkId, Anchor>,
}

impl Layout {
    /// Of all the text that was read.
    pub fn checksum(&self) -> u64 {
        let mut hasher = Xxh3::with_seed(self.head_checksum);
        self.chunks
            .iter()
            .for_each(|chunk| hasher.update(&chunk.checksum.to_le_bytes()));
        hasher.digest()
    }

    /// Fails unless an earlier reading of the file saw the same text.
    pub fn confirm(&self, checksum: u64, file: &str) -> Result<()> {
        if self.checksum() == checksum {
            Ok(())
        } else {
            Err(Problem::Changed.into_error(file))
        }
    }

    /// Whether `annotate` wrote the file.
    pub fn is_annotated(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.rewrites.strip)
    }
}
