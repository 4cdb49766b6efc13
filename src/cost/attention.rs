//! Fused attention. The math back end and the encoder fast paths count as the matmuls they run.
//!
//! The forward pass does two matmuls over the query-key pairs that the mask leaves visible, and the
//! backward pass five. The scores never reach memory, so they add no traffic. For example, one
//! causal head of size 64 on 4 tokens has 10 pairs, and takes 2·10·(64 + 64) FLOPs.

use super::Family::Attention;
use super::paged_attention::{PagedHeads, batch_around, over_batch};
use super::shapes::{consistent, times};
use super::visibility::{Visibility, packed_pairs};
use super::{Assumption, Cost, Count, Inputs, Needs, Rule, Unmodeled};
use crate::names::Reach;
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Attention,
        "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu \
         _scaled_dot_product_flash_attention_for_cpu_backward _scaled_dot_product_efficient_attention \
         _scaled_dot_product_efficient_attention_backward _scaled_dot_product_cudnn_attention \
         _scaled_dot_product_cudnn_attention_backward _scaled_dot_product_fused_attention_overrideable \
         _scaled_dot_product_fused_attention_overrideable_backward _cudnn_attention_forward \
         _cudnn_attention_forward_no_dropout_inplace _cudnn_attention_backward",
        |op| attend(op, Order::HeadsFirst, visibility(op, Corner::TopLeft)),
    ),
    Rule::new(
        Attention,
        "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_backward",
        |op| attend(op, Order::HeadsFirst, visibility(op, Corner::BottomRight)),
    ),
    Rule::new(
        Attention,
        "_flash_attention_forward _flash_attention_forward_no_dropout_inplace _flash_attention_backward \
         FlashAttnFunc FlashAttnVarlenFunc flash_attn::_flash_attn_forward flash_attn::_flash_attn_backward \
         flash_attn::_flash_attn_varlen_forward flash_attn::_flash_attn_varlen_backward flash_attn_3::fwd \
         flash_attn_3::bwd flash_attn_3::_flash_attn_forward flash_attn_3::_flash_attn_backward aiter::mha_fwd \
         aiter::fmha_v3_fwd aiter::mha_bwd aiter::fmha_v3_bwd aiter::mha_batch_prefill",
        |op| attend(op, Order::TokensFirst, visibility(op, Corner::BottomRight)),
    )
    .needing(Needs::RequestBatch),
    Rule::new(
        Attention,
        "_efficient_attention_forward _efficient_attention_backward",
        |op| attend(op, Order::TokensFirst, efficient_visibility(op)),
    ),
];

const CAUSAL: &str = "is_causal|causal";

/// The order of a tensor's dims: batch (B), heads (H), tokens (L) and head size (D).
#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// `[B, H, L, D]`
    HeadsFirst,
    /// `[B, L, H, D]`
    TokensFirst,
}

/// Where the diagonal of a causal mask is anchored, when there are more keys than queries.
#[derive(PartialEq)]
enum Corner {
    TopLeft,
    BottomRight,
}

fn visibility(op: &Inputs, corner: Corner) -> Visibility {
    let right = if op.flag(CAUSAL) == Some(true) {
        Some(0)
    } else {
        op.size("window_size_right")
    };
    Visibility {
        left: op.size("window_size_left"),
        right,
        bottom_right: corner == Corner::BottomRight,
    }
}

/// The memory-efficient kernel takes a mask type: 0 for none, 1 for causal from the top left and 2
/// for causal from the bottom right. Its window includes the key on the diagonal.
fn efficient_visibility(op: &Inputs) -> Visibility {
    let mask_type = op.size("custom_mask_type|is_causal|causal").unwrap_or(0);
    let left = op.size("window_size").and_then(|keys| keys.checked_sub(1));
    Visibility {
        left,
        right: (mask_type > 0).then_some(0),
        bottom_right: mask_type == 2,
    }
}

/// The dims of a query, key or value tensor: `count` heads of `size` elements, for each of `length`
/// tokens. Packed sequences are one batch entry.
struct Heads {
    batch: u64,
    count: u64,
    length: u64,
    size: u64,
}

impl Heads {
    fn of(tensor: &Tensor, order: Order, is_packed: bool) -> Result<Self, Unmodeled> {
        let heads_first = order == Order::HeadsFirst;
        Ok(match tensor.dims[..] {
            [length, count, size] if is_packed || !heads_first => Self {
                batch: 1,
                count,
                length,
                size,
            },
            [batch, length, count, size] if !heads_first => Self {
                batch,
                count,
                length,
                size,
            },
            [length, size] if heads_first => Self {
                batch: 1,
                count: 1,
                length,
                size,
            },
            [ref batch @ .., count, length, size] if heads_first => Self {
                batch: Count::of(batch).get().ok_or(Unmodeled::Overflow)?,
                count,
                length,
                size,
            },
            _ => return Err(Unmodeled::InconsistentShapes),
        })
    }

    /// The elements of a tensor like this one with heads of another size.
    fn elements(&self, size: u64) -> Count {
        Count::of(&[self.batch, self.count, self.length, size])
    }
}

/// How the tokens divide into sequences.
struct Sequences {
    /// The number of sequences, if they are packed into one dim.
    packed: Option<u64>,
    /// The length of the longest packed sequence, in queries and in keys.
    longest: [Option<u64>; 2],
}

impl Sequences {
    fn of(op: &Inputs) -> Result<Self, Unmodeled> {
        let offsets = op.optional("cum_seq_q|cu_seqlens_q")?;
        let packed = offsets
            .and_then(|offsets| offsets.dims.first()?.checked_sub(1))
            .filter(|&count| count > 0);
        let longest = match packed {
            Some(_) => [op.size("max_q|max_seqlen_q"), op.size("max_k|max_seqlen_k")],
            None => [None; 2],
        };
        Ok(Self { packed, longest })
    }

    /// Whether the key tensor is a cache, with room for more than this call reads.
    fn reads_cache(&self, op: &Inputs, key: &Tensor) -> Result<bool, Unmodeled> {
        if op.optional("gather_kv_indices")?.is_some() {
            return Err(Unmodeled::NotRecorded("which keys each query picks"));
        }
        let has_own_lengths = op.optional("seqused_k|seqlen_k")?.is_some()
            && (self.packed.is_none() || key.dims.len() > 3);
        Ok(has_own_lengths || op.optional("block_table")?.is_some())
    }

    /// Whether this is a prefill with nothing cached, which has one key for each query.
    fn is_fresh_prefill(&self) -> bool {
        self.longest[0].is_some() && self.longest[0] == self.longest[1]
    }

    /// The visible pairs of one head over the whole batch, and whether that count is exact.
    fn pairs(
        &self,
        op: &Inputs,
        sees: Visibility,
        query: &Heads,
        keys: u64,
    ) -> Result<(Count, bool), Unmodeled> {
        match (op.size("attention_chunk"), self.packed) {
            (Some(chunk @ 1..), None) if query.length == keys => {
                let rest = keys % chunk;
                // Tokens attend only within their chunk, and the last chunk may be shorter.
                let per_sequence =
                    sees.pairs(chunk, chunk) * (keys / chunk) + sees.pairs(rest, rest);
                Ok((per_sequence * query.batch, true))
            }
            (Some(1..), _) => Err(Unmodeled::NotRecorded(
                "where each sequence lies among the chunks",
            )),
            (_, Some(count)) => Ok(packed_pairs(
                sees,
                count,
                [query.length, keys],
                self.longest,
            )),
            (_, None) => Ok((sees.pairs(query.length, keys) * query.batch, true)),
        }
    }
}

fn label(what: &str, query: &Heads, keys: u64, sees: Visibility) -> String {
    let shape = times(&[query.batch, query.count, query.length, query.size]);
    let keys = if keys == query.length {
        String::new()
    } else {
        format!(" on {keys} keys")
    };
    let causal = if sees.right == Some(0) { " causal" } else { "" };
    let window = sees
        .left
        .map(|left| format!(" window {left}"))
        .unwrap_or_default();
    format!("{what} {shape}{keys}{causal}{window}")
}

/// The cost of a call that reads a cache, by the lengths in a serving engine's range around it.
/// It is `None` without such a range, or if the call is no plain causal attention over its batch.
fn attend_to_cache(
    op: &Inputs,
    heads: &PagedHeads,
    query: &Heads,
    sees: Visibility,
) -> Option<Cost> {
    let batch = batch_around(op)?;
    let reach = match (op.size("attention_chunk"), sees.left) {
        (Some(chunk @ 1..), _) => Reach::Chunk(chunk),
        // A window holds the keys to the left, and the query's own.
        (_, Some(left)) => Reach::Window(left.saturating_add(1)),
        _ => Reach::All,
    };
    let lengths = batch.lengths_of_call(query.batch.checked_mul(query.length)?, reach)?;
    // A single query sees all of its keys, with or without a mask.
    let has_single_queries = batch.requests() >= Some(lengths.queries);
    let is_latent = op
        .optional("q_v")
        .is_ok_and(|second_query| second_query.is_some());
    if is_latent || (sees.right != Some(0) && !has_single_queries) {
        return None;
    }
    let cost = over_batch(heads, &lengths).assuming(Assumption::LengthsOfIteration);
    Some(cost.assuming_if(reach != Reach::All, Assumption::MeanLengths))
}

/// The cost of a forward or backward call.
fn attend(op: &Inputs, order: Order, sees: Visibility) -> Result<Cost, Unmodeled> {
    let q = op.tensor("query")?;
    let k = op.tensor("key")?;
    let v = op.tensor("value")?;
    let sequences = Sequences::of(op)?;
    let reads_cache = sequences.reads_cache(op, k)?;
    let is_packed = sequences.packed.is_some();
    let query = Heads::of(q, order, is_packed)?;
    let key = Heads::of(k, order, is_packed)?;
    let value = Heads::of(v, order, is_packed)?;
    consistent(
        query.size == key.size
            && key.count > 0
            && (query.count % key.count == 0 || query.count == 1),
    )?;
    if reads_cache && !sequences.is_fresh_prefill() {
        let heads = PagedHeads {
            query_heads: query.count,
            key_heads: key.count,
            size: query.size,
            value_size: value.size,
            query_dtype: q.dtype,
            cache_dtype: k.dtype,
            output_dtype: q.dtype.max(Dtype::Fp16),
        };
        return attend_to_cache(op, &heads, &query, sees).ok_or(Unmodeled::NotRecorded(
            "how much of the cache each sequence holds",
        ));
    }
    // A fresh prefill reads one key of the cache for each query.
    let keys = if reads_cache {
        query.length
    } else {
        key.length
    };
    let key_value_bytes = if reads_cache {
        k.dtype
            .bytes((Count::from(key.size) + value.size) * key.count * query.length)
    } else {
        k.stored_bytes() + v.stored_bytes()
    };
    let (pairs, is_exact) = sequences.pairs(op, sees, &query, keys)?;
    // Latent attention also scores a second query against the values.
    let mut score_size = Count::from(query.size);
    if op.optional("q_v")?.is_some() {
        score_size = score_size + value.size;
    }
    let flops_per_head_element = pairs * query.count * 2;
    let output_bytes = q.dtype.max(Dtype::Fp16).bytes(query.elements(value.size));
    let input_bytes =
        q.stored_bytes() + key_value_bytes + op.bytes_of(&["attn_mask|attn_bias|bias", "q_v"])?;
    let dtype = q.dtype.max(k.dtype);

    let cost = if op.has("grad_out|grad_out_") {
        // The backward pass also reads the output, its gradient, and each query's log-sum-exp.
        Cost::new(
            "2·B·Hq·pairs·(3·Dqk + 2·Dv): five matmuls over the visible query-key pairs",
            dtype,
        )
        .all_matmul_flops(flops_per_head_element * (score_size * 3 + Count::from(value.size) * 2))
        .reads(input_bytes + output_bytes * 2 + Dtype::Fp32.bytes(query.elements(1)))
        .writes(q.dense_bytes() + k.dense_bytes() + v.dense_bytes())
        .labelled(label("attention backward", &query, keys, sees))
    } else {
        Cost::new(
            "2·B·Hq·pairs·(Dqk + Dv), over the visible query-key pairs",
            dtype,
        )
        .all_matmul_flops(flops_per_head_element * (score_size + value.size))
        .reads(input_bytes)
        .writes(output_bytes)
        .labelled(label("attention", &query, keys, sees))
    };
    let may_use_only_part = !reads_cache
        && op.bytes_of(&["seqused_q", "seqused_k|seqlen_k", "leftpad_k"])? > Count::ZERO;
    Ok(cost
        .assuming_if(!is_exact, Assumption::PackedLengths)
        .assuming_if(may_use_only_part, Assumption::WholeSequences)
        .assuming_if(op.is_unrecorded(CAUSAL), Assumption::NotCausal)
        .assuming_if(op.has("window_tuple"), Assumption::NoWindow))
}

#[cfg(test)]
mod tests {
    use crate::cost::Assumption;
    use crate::cost::testing::{check, cost};

    #[test]
    fn each_back_end_has_its_layout_alignment_and_dtype() {
        check(&[
            // Grouped queries: 4 query heads, 2 key heads, 3 queries, 5 keys, head size 8.
            (
                "_scaled_dot_product_flash_attention_for_cpu",
                "f32[1,4,3,8] f32[1,2,5,8] f32[1,2,5,8] 0.0 1 _ _",
                2 * 4 * 6 * 16,
                (96 * 2 + 160) * 4,
            ),
            (
                "_flash_attention_forward",
                "bf16[1,3,4,8] bf16[1,5,2,8] bf16[1,5,2,8] _ _ 3 5 0.0 1 0 _ _ _",
                2 * 4 * 12 * 16,
                (96 * 2 + 160) * 2,
            ),
            (
                "_efficient_attention_forward",
                "f32[1,3,4,8] f32[1,5,4,8] f32[1,5,4,8] _ _ _ _ _ 0.0 1 0 _ _ _",
                2 * 4 * 6 * 16,
                (96 * 2 + 320) * 4,
            ),
            (
                "flash_attn::_flash_attn_forward",
                "bf16[1,4,1,8] bf16[1,4,1,8] bf16[1,4,1,8] 0.0 0.1 1 1 -1",
                2 * 7 * 16,
                4 * 32 * 2,
            ),
            (
                "_scaled_dot_product_flash_attention_backward",
                "bf16[1,1,4,8] bf16[1,1,4,8] bf16[1,1,4,8] bf16[1,1,4,8] _ _ _ _ 4 4 0.0 0",
                5 * 2 * 16 * 8,
                8 * 32 * 2 + 16,
            ),
        ]);
    }

    #[test]
    fn each_version_of_flash_attention_has_its_own_order() {
        let qkv = "bf16[1,4,1,8] bf16[1,4,1,8] bf16[1,4,1,8]";
        for (rest, pairs) in [
            ("0.0 0.1 1 _ 0.0 _ 0 0", 10),
            ("0.0 _ 0 _ 0.0 _ 0 0 1", 16),
            ("0.1 1 _ _ _ _ 0 0.0 1 _ 0 0", 10),
            ("_ 0 _ _ _ _ _ 2 0.0 1 _ 0 0", 8),
            ("_ _ _ 0 _ _ 0.0 1 _ 0", 16),
            ("_ _ 0.1 1 _ _ 0.0 1 _ 0", 10),
        ] {
            let found = cost("FlashAttnFunc", &format!("{qkv} {rest}"), &[]).unwrap();
            assert_eq!(
                (found.matmul_flop_count(), found.assumptions),
                (32 * pairs, vec![Assumption::NoWindow]),
                "{rest}"
            );
        }
        // PyTorch 2.2 has no longest key.
        let old = cost(
            "_efficient_attention_forward",
            &format!("{qkv} _ _ _ _ 0.0 0 1 _ _ _"),
            &[],
        )
        .unwrap();
        assert_eq!(
            (old.matmul_flop_count(), old.assumptions),
            (32 * 16, vec![])
        );
    }

    #[test]
    fn a_second_query_adds_a_product_and_a_cache_hides_its_lengths() {
        let forward = |second_query: &str, lengths: &str| {
            let head = format!(
                "bf16[1,1,2,4] bf16[1,5,1,4] bf16[1,5,1,8] _ _ {second_query} _ _ _ _ _ {lengths}"
            );
            cost(
                "flash_attn_3::fwd",
                &format!("{head} {} 0 -1 -1 0 0.0 1 _ 1 _ 0", ["_"; 12].join(" ")),
                &[],
            )
        };
        assert_eq!(
            forward("bf16[1,1,2,8]", "_").unwrap().matmul_flop_count(),
            2 * 2 * 5 * (4 + 8 + 8)
        );
        assert!(forward("_", "int32[1]").is_err());
    }

    #[test]
    fn packed_sequences_are_inferred_unless_all_are_the_longest() {
        let packed = |longest| {
            cost(
                "_flash_attention_forward",
                &format!("bf16[12,1,8] bf16[12,1,8] bf16[12,1,8] int32[4] int32[4] {longest} {longest} 0.0 0 0"),
                &[],
            )
            .unwrap()
        };
        assert_eq!(
            (packed(4).matmul_flop_count(), packed(4).assumptions.len()),
            (32 * 3 * 16, 0)
        );
        assert_eq!(
            (packed(7).matmul_flop_count(), packed(7).assumptions.len()),
            (32 * (49 + 9 + 4), 1)
        );
    }
}
