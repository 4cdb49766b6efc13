//! What a collective moved and among which ranks, and the size of its message.
//!
//! Sizes follow nccl-tests, so that bandwidths can be compared with its results. An all-gather in
//! which each of 8 ranks gives 1,000 floats has a message of 32,000 bytes: the whole buffer. An
//! all-reduce of 1,000 floats has a message of 4,000 bytes, whatever the number of ranks.

use crate::names::CollectiveKind;
use crate::trace::{Dtype, RankList};
use std::sync::Arc;

/// The facts about a collective that repeat from step to step, and so are stored once. A field is
/// `None` if the trace does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    pub kind: CollectiveKind,
    pub dtype: Option<Dtype>,
    /// The number of elements in this rank's input buffer.
    pub in_elements: Option<u64>,
    /// The number of elements in this rank's output buffer.
    pub out_elements: Option<u64>,
    /// The size of the message, if it was recorded in place of the elements and their dtype.
    pub message_bytes: Option<u64>,
    /// The name of the process group.
    pub group_name: Option<Arc<str>>,
    /// The number of ranks in the process group.
    pub group_size: Option<u64>,
    /// Whether `group_size` is only the world's size, taken because nothing gave the real one.
    pub group_size_assumed: bool,
    /// The global ranks of the process group's members.
    pub group_ranks: Option<RankList>,
    /// The global rank at the other end of a send or a receive.
    pub peer: Option<u64>,
    /// Whether the collective runs kernels. Gloo's collectives do not.
    pub on_gpu: bool,
    /// Whether the collective can end on one rank before it has begun on another.
    pub is_one_sided: bool,
}

impl Description {
    /// The size of the message as nccl-tests defines it, or `None` if a needed fact is unknown.
    pub fn bytes(&self) -> Option<u64> {
        if self.message_bytes.is_some() {
            return self.message_bytes;
        }
        let elements = match self.kind {
            CollectiveKind::Barrier => return Some(0),
            CollectiveKind::AllGather if self.out_elements.is_none() => {
                self.in_elements?.checked_mul(self.group_size?)?
            }
            CollectiveKind::ReduceScatter if self.in_elements.is_none() => {
                self.out_elements?.checked_mul(self.group_size?)?
            }
            // Only the root holds the whole buffer, but every rank records its own part.
            CollectiveKind::Gather | CollectiveKind::Scatter => {
                self.smaller_buffer()?.checked_mul(self.group_size?)?
            }
            _ => self.in_elements.max(self.out_elements)?,
        };
        elements.checked_mul(self.dtype?.size()?)
    }

    /// How many ranks take part, or `None` if the trace does not tell.
    pub fn member_count(&self) -> Option<u64> {
        if self.kind.is_pairwise() {
            return Some(2);
        }
        if self.group_size_assumed {
            return None;
        }
        self.group_size
    }

    /// The number of elements in the smaller of the buffers that are known and not empty.
    fn smaller_buffer(&self) -> Option<u64> {
        let known_sizes = [self.in_elements, self.out_elements].into_iter().flatten();
        known_sizes.filter(|&elements| elements > 0).min()
    }
}

/// How much an uneven all-to-all exchanges with each rank of its group. The splits change from call
/// to call, so they are no part of the [`Description`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Splits {
    /// The number of rows that this rank sends to each rank.
    pub inputs: Option<Vec<u64>>,
    /// The number of rows that this rank receives from each rank.
    pub outputs: Option<Vec<u64>>,
}
