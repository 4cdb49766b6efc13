//! Attention over a serving engine's paged cache.
//!
//! Such an operator is given the whole cache, and the lengths of the sequences only as the values
//! of a tensor, which no trace records. But the engine's range around the iteration can have their
//! sums. For example, two decodes that see 10 and 20 keys have 30 query-key pairs for each head.

use super::{Assumption, Cost, Count, Inputs};
use crate::names::{BatchLengths, RequestBatch};
use crate::trace::Dtype;

/// The sizes that the operator itself records.
pub(super) struct PagedHeads {
    pub query_heads: u64,
    pub key_heads: u64,
    /// The elements of a query or key head.
    pub size: u64,
    pub value_size: u64,
    pub query_dtype: Dtype,
    pub cache_dtype: Dtype,
    pub output_dtype: Dtype,
}

/// The batch that the engine's range around the operator describes, if there is such a range.
pub(super) fn batch_around(op: &Inputs) -> Option<RequestBatch> {
    let mut ranges = op.context.related.iter();
    ranges.find_map(|range| RequestBatch::parse(range.name))
}

/// The cost of causal attention over the `lengths` of a batch.
pub(super) fn over_batch(heads: &PagedHeads, lengths: &BatchLengths) -> Cost {
    let query_rows = Count::from(lengths.queries) * heads.query_heads;
    let per_head = Count::from(heads.size) + heads.value_size;
    let cached = Count::from(lengths.keys) * heads.key_heads * per_head;
    Cost::new(
        "2·Hq·pairs·(Dqk + Dv), over the causal pairs that the step's annotation gives",
        heads.query_dtype,
    )
    .all_matmul_flops(Count::from(lengths.causal_pairs) * heads.query_heads * per_head * 2)
    .reads(heads.query_dtype.bytes(query_rows * heads.size) + heads.cache_dtype.bytes(cached))
    .writes(heads.output_dtype.bytes(query_rows * heads.value_size))
    .labelled(format!(
        "paged attention {}×{}×{} on {} keys",
        lengths.queries, heads.query_heads, heads.size, lengths.keys
    ))
    .assuming_if(!lengths.is_exact, Assumption::NothingCached)
}
