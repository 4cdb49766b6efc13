//! Fused attention. The math back end and the encoder fast paths count as the products they run.

use super::inputs::{consistent, times};
use super::visibility::{Visibility, packed_pairs};
use super::{Cost, Count, Family::Attention, Inputs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

const fn rule(names: &'static str, formula: super::rule::Formula) -> Rule {
    Rule::new(Attention, names, formula)
}

pub(super) const RULES: &[Rule] = &[
    rule("scaled_dot_product_attention _scaled_dot_product_fused_attention_overrideable", |op| {
        attend(op, SDPA.causal(5).mask(3))
    }),
    rule("_scaled_dot_product_flash_attention_for_cpu", |op| attend(op, SDPA.causal(4).mask(5))),
    rule("_scaled_dot_product_flash_attention_for_cpu_backward", |op| attend(op, SDPA.backward().causal(7).mask(8))),
    rule("_scaled_dot_product_flash_attention", |op| {
        attend(op, Slots { bottom_right: true, ..SDPA.causal(4 + descales(op, 3)) })
    }),
    rule("_scaled_dot_product_flash_attention_backward", |op| {
        attend(op, Slots { bottom_right: true, ..SDPA.backward().causal(11) })
    }),
    rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention", |op| {
        attend(op, SDPA.causal(6).mask(3))
    }),
    rule("_scaled_dot_product_efficient_attention_backward", |op| attend(op, SDPA.backward().causal(11).mask(4))),
    rule("_scaled_dot_product_fused_attention_overrideable_backward", |op| {
        attend(op, SDPA.backward().causal(13).mask(4))
    }),
    rule("_cudnn_attention_forward", |op| attend(op, SDPA.causal(10).mask(3).varlen(4, 6))),
    rule("_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward", |op| {
        attend(op, SDPA.backward().causal(14).mask(8).varlen(9, 11))
    }),
    rule("_flash_attention_forward", |op| {
        attend(op, FLASH.causal(8).window(11 + descales(op, 10)).varlen(3, 5).paged(15))
    }),
    rule("_flash_attention_backward", |op| attend(op, FLASH.backward().causal(11).window(15).varlen(6, 8))),
    rule("_efficient_attention_forward", |op| efficient(op, FLASH.causal(9).mask(3).varlen(4, 6), 13)),
    rule("_efficient_attention_backward", |op| efficient(op, FLASH.backward().causal(14).mask(4).varlen(6, 8), 18)),
    rule("flash_attn::_flash_attn_forward FlashAttnFunc aiter::mha_fwd aiter::fmha_v3_fwd", |op| {
        attend(op, FLASH.causal(5).window(6))
    }),
    rule("flash_attn::_flash_attn_backward", |op| attend(op, FLASH.backward().causal(11).window(12))),
    rule("aiter::mha_bwd aiter::fmha_v3_bwd", |op| attend(op, FLASH.backward().causal(8).window(9))),
    rule("flash_attn::_flash_attn_varlen_forward", |op| attend(op, FLASH.causal(9).window(10).varlen(3, 5).paged(15))),
    rule("flash_attn::_flash_attn_varlen_backward", |op| {
        attend(op, FLASH.backward().causal(15).window(16).varlen(9, 11))
    }),
    rule("flash_attn_3::fwd flash_attn_3::_flash_attn_forward", |op| {
        attend(op, FLASH.causal(24).window(25).varlen(7, 12).paged(14))
    }),
    rule("flash_attn_3::bwd", |op| attend(op, FLASH.backward().causal(16).window(17).varlen(9, 13))),
    rule("aiter::mha_batch_prefill", |op| attend(op, FLASH.causal(12).window(13).varlen(3, 6).paged(5))),
];

const NO_SLOT: usize = usize::MAX / 2;

/// Where a back end takes each argument, and its conventions.
#[derive(Clone, Copy)]
struct Slots {
    /// The gradient then comes before the query, key and value.
    is_backward: bool,
    /// `[B, H, L, D]`, and not `[B, L, H, D]`.
    heads_first: bool,
    /// With unequal lengths, the causal mask ends at the last key instead of starting at the first.
    bottom_right: bool,
    causal: usize,
    mask: usize,
    /// The left size; the right one follows.
    window: usize,
    offsets: usize,
    /// Of the queries; that of the keys follows.
    max_length: usize,
    page_table: usize,
}

const SDPA: Slots = Slots {
    is_backward: false,
    heads_first: true,
    bottom_right: false,
    causal: NO_SLOT,
    mask: NO_SLOT,
    window: NO_SLOT,
    offsets: NO_SLOT,
    max_length: NO_SLOT,
    page_table: NO_SLOT,
};
const FLASH: Slots = Slots { heads_first: false, bottom_right: true, ..SDPA };

impl Slots {
    fn backward(self) -> Self {
        Self { is_backward: true, ..self }
    }

    fn causal(self, causal: usize) -> Self {
        Self { causal, ..self }
    }

    fn mask(self, mask: usize) -> Self {
        Self { mask, ..self }
    }

    fn window(self, window: usize) -> Self {
        Self { window, ..self }
    }

    fn varlen(self, offsets: usize, max_length: usize) -> Self {
        Self { offsets, max_length, ..self }
    }

    fn paged(self, page_table: usize) -> Self {
        Self { page_table, ..self }
    }
}

/// The fp8 overloads insert three scale tensors at `slot`.
fn descales(op: &Inputs, slot: usize) -> usize {
    let is_fp8 = op.signature.tensor(0).is_some_and(|query| query.dtype == Dtype::Fp8);
    if is_fp8 && op.signature.number(slot).is_none() { 3 } else { 0 }
}

fn attend(op: &Inputs, slots: Slots) -> Result<Cost, Unmodeled> {
    let right = if op.flag(slots.causal) == Some(true) { Some(0) } else { op.size(slots.window + 1) };
    cost(op, slots, Visibility { left: op.size(slots.window), right, bottom_right: slots.bottom_right })
}

/// Its mask type is 0 for none, 1 for causal from the top left and 2 from the bottom right.
fn efficient(op: &Inputs, slots: Slots, window: usize) -> Result<Cost, Unmodeled> {
    let mask_type = op.size(slots.causal).unwrap_or(0);
    let left = op.size(window).and_then(|keys| keys.checked_sub(1));
    cost(op, slots, Visibility { left, right: (mask_type > 0).then_some(0), bottom_right: mask_type == 2 })
}

/// Batch, heads, length and head size.
fn layout(tensor: &Tensor, heads_first: bool, is_packed: bool) -> Result<[u64; 4], Unmodeled> {
    Ok(match tensor.dims[..] {
        [tokens, heads, size] if is_packed || !heads_first => [1, heads, tokens, size],
        [batch, length, heads, size] if !heads_first => [batch, heads, length, size],
        [length, size] if heads_first => [1, 1, length, size],
        [ref batch @ .., heads, length, size] if heads_first => {
            [Count::of(batch).get().ok_or(Unmodeled::Overflow)?, heads, length, size]
        }
        _ => return Err(Unmodeled::InconsistentShapes),
    })
}

fn cost(op: &Inputs, slots: Slots, sees: Visibility) -> Result<Cost, Unmodeled> {
    let first = usize::from(slots.is_backward);
    let (q, k, v) = (op.tensor(first)?, op.tensor(first + 1)?, op.tensor(first + 2)?);
    let sequences =
        op.optional(slots.offsets)?.and_then(|offsets| offsets.dims.first()?.checked_sub(1)).filter(|&count| count > 0);
    let layout = |tensor| layout(tensor, slots.heads_first, sequences.is_some());
    let ([batch, heads, queries, head_size], [_, key_heads, mut keys, key_size], [.., value_size]) =
        (layout(q)?, layout(k)?, layout(v)?);
    consistent(head_size == key_size && key_heads > 0 && (heads % key_heads == 0 || heads == 1))?;
    let longest = [op.size(slots.max_length), op.size(slots.max_length + 1)];
    let mut key_value_bytes = k.stored_bytes() + v.stored_bytes();
    if op.optional(slots.page_table)?.is_some() {
        // The key tensor is the whole cache. Only a prefill with nothing cached shows its keys.
        if sequences.is_none() || longest[0].is_none() || longest[0] != longest[1] {
            return Err(Unmodeled::NotRecorded("how much of the paged cache each sequence holds"));
        }
        keys = queries;
        key_value_bytes = k.dtype.bytes((Count::from(key_size) + value_size) * key_heads * keys);
    }
    let (pairs, exact) = sequences
        .map_or((sees.pairs(queries, keys) * batch, true), |count| packed_pairs(sees, count, [queries, keys], longest));
    let output_bytes = q.dtype.max(Dtype::Fp16).bytes(Count::of(&[batch, heads, queries, value_size]));
    let (qk_products, v_products, formula, what) = match slots.is_backward {
        true => {
            (3, 2, "2·B·Hq·pairs·(3·Dqk + 2·Dv): five products over the visible query-key pairs", "attention backward")
        }
        false => (1, 1, "2·B·Hq·pairs·(Dqk + Dv), over the visible query-key pairs", "attention"),
    };
    let cost = Cost::new(formula, q.dtype.max(k.dtype))
        .products(pairs * heads * (Count::from(head_size) * qk_products + Count::from(value_size) * v_products) * 2)
        .reads(q.stored_bytes() + key_value_bytes + op.bytes_of([slots.mask])?);
    let cost = match slots.is_backward {
        true => cost
            .reads(output_bytes * 2 + Count::of(&[batch, heads, queries, 4]))
            .writes(q.dense_bytes() + k.dense_bytes() + v.dense_bytes()),
        false => cost.writes(output_bytes),
    };
    let keys = if keys == queries { String::new() } else { format!(" on {keys} keys") };
    let causal = if sees.right == Some(0) { " causal" } else { "" };
    let window = sees.left.map(|left| format!(" window {left}")).unwrap_or_default();
    Ok(cost
        .labelled(format!("{what} {}{keys}{causal}{window}", times(&[batch, heads, queries, head_size])))
        .assuming_if(
            !exact,
            "the packed sequences' lengths are not recorded; one is taken at the maximum and the rest as equal, \
             which is the least work possible",
        )
        .assuming_if(op.is_unrecorded(slots.causal), "is_causal is not recorded; every pair is counted"))
}

#[cfg(test)]
mod tests {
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
    fn packed_sequences_are_inferred_unless_all_are_the_longest() {
        let packed = |longest| {
            cost(
                "_flash_attention_forward",
                &format!("bf16[12,1,8] bf16[12,1,8] bf16[12,1,8] int32[4] int32[4] {longest} {longest} 0.0 0 0"),
                &[],
            )
            .unwrap()
        };
        assert_eq!((packed(4).matmul_flop_count(), packed(4).assumptions.len()), (32 * 3 * 16, 0));
        assert_eq!((packed(7).matmul_flop_count(), packed(7).assumptions.len()), (32 * (49 + 9 + 4), 1));
    }
}
