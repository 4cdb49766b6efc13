//! What the first pass remembers about where things are in the file, so that the second pass can
//! find each chunk and event again without parsing.

use super::anchor::Anchor;
use crate::trace::{Ids, OpsAsGiven, Packed, WorkId};
use xxhash_rust::xxh3::Xxh3;

pub(crate) struct ByteLayout {
    /// Valid text through the bracket that opens the events.
    pub(super) head: Vec<u8>,
    /// Valid text from the end of the last event on.
    pub(super) tail: Vec<u8>,
    /// The length of the head as it is in the file, which repair may have changed in `head`.
    pub(super) head_length: usize,
    /// The checksum of the head as it is in the file.
    pub(super) head_checksum: u64,
    pub(super) chunks: Vec<ChunkLayout>,
    /// The id of each operator, in the order of the file. The trace sorts operators by time.
    pub(super) ops_in_file: OpsAsGiven,
    /// The anchor of each operator, in the order of the file.
    pub(super) op_anchors: Packed<u32, Anchor>,
    /// The anchor of each GPU event. The trace keeps GPU events in the order of the file.
    pub(super) gpu_anchors: Packed<WorkId, Anchor>,
}

#[derive(Clone, Debug)]
pub(super) struct ChunkLayout {
    /// The length of the chunk as it is in the file.
    pub length: usize,
    /// The checksum of the chunk as it is in the file.
    pub checksum: u64,
    pub is_last: bool,
    /// No event precedes the chunk, so it must not open with a comma.
    pub opens_events: bool,
    /// The anchors refer to the text after repair, so the second pass must repair it again.
    pub was_repaired: bool,
    /// The chunk had annotations, which the second pass must strip again.
    pub was_stripped: bool,
    /// The positions of the chunk's operators among all operators of the file.
    pub ops: Ids<u32>,
    pub gpu: Ids<WorkId>,
}

impl ByteLayout {
    /// A checksum of all the text that was read.
    pub fn checksum(&self) -> u64 {
        let mut hasher = Xxh3::with_seed(self.head_checksum);
        for chunk in &self.chunks {
            hasher.update(&chunk.checksum.to_le_bytes());
        }
        hasher.digest()
    }

    /// Whether `annotate` wrote the file.
    pub fn is_annotated(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.was_stripped)
    }
}
