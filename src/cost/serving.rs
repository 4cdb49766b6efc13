//! The operators of vLLM, SGLang and AITER.

use super::elementwise::gated;
use super::norm::normalised;
use super::paged_attention::{PagedHeads, batch_around, over_batch};
use super::shapes::consistent;
use super::{Assumption, Cost, Count, Family, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::Reach;
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Family::Attention,
        "vllm::unified_attention_with_output vllm::unified_attention",
        paged_attention,
    )
    .nested(Nesting::Whole)
    .needing(Needs::RequestBatch),
    // Attention nests like a matmul, so SGLang's wrapper gives way to AITER's operator inside it.
    Rule::new(
        Family::Attention,
        "aiter::paged_attention_ragged sglang_profiler::paged_attention_ragged",
        decode,
    )
    .needing(Needs::RequestBatch),
    Rule::new(
        Family::Norm,
        "_C::rms_norm _C::rms_norm_static_fp8_quant _C::fused_add_rms_norm _C::fused_add_rms_norm_static_fp8_quant \
         sgl_kernel::rmsnorm sgl_kernel::gemma_rmsnorm sgl_kernel::fused_add_rmsnorm \
         sgl_kernel::gemma_fused_add_rmsnorm aiter::rmsnorm aiter::rms_norm aiter::rmsnorm2d_fwd aiter::add_rmsnorm \
         aiter::rmsnorm2d_fwd_with_add aiter::rmsnorm2d_fwd_with_add_ck",
        rms_norm,
    ),
    Rule::new(
        Family::Elementwise,
        "_C::silu_and_mul _C::mul_and_silu _C::gelu_and_mul _C::gelu_tanh_and_mul sgl_kernel::silu_and_mul \
         sgl_kernel::gelu_and_mul sgl_kernel::gelu_tanh_and_mul aiter::silu_and_mul aiter::gelu_and_mul",
        |op| gated(op.tensor("input")?),
    ),
    Rule::new(
        Family::Elementwise,
        "_C::rotary_embedding sgl_kernel::rotary_embedding",
        rotary,
    ),
    Rule::new(
        Family::Elementwise,
        "_C::static_scaled_fp8_quant _C::dynamic_scaled_fp8_quant _C::dynamic_per_token_scaled_fp8_quant \
         _C::static_scaled_int8_quant _C::dynamic_scaled_int8_quant aiter::static_per_tensor_quant \
         aiter::dynamic_per_tensor_quant aiter::dynamic_per_token_scaled_quant _C::per_token_group_fp8_quant \
         sgl_kernel::sgl_per_tensor_quant_fp8 sgl_kernel::sgl_per_token_quant_fp8 \
         sgl_kernel::sgl_per_token_group_quant_fp8",
        quantise,
    ),
    Rule::new(
        Family::DataMovement,
        "_C_cache_ops::reshape_and_cache _C_cache_ops::reshape_and_cache_flash aiter::reshape_and_cache \
         aiter::reshape_and_cache_flash sglang::store_cache",
        cache_write,
    ),
];

/// vLLM's attention over a paged cache. The lengths of the sequences are no arguments of the call,
/// and come from the annotation of its step.
fn paged_attention(op: &Inputs) -> Result<Cost, Unmodeled> {
    let lengths = batch_around(op)
        .and_then(|batch| batch.lengths(Reach::All))
        .ok_or(Unmodeled::NotRecorded("the sequence lengths of this step"))?;
    let q = op.tensor("query")?;
    let k = op.tensor("key")?;
    let v = op.tensor("value")?;
    let [tokens, query_heads, size] = q.shape()?;
    let [_, key_heads, _] = k.shape()?;
    let [_, _, value_size] = v.shape()?;
    consistent(lengths.queries <= tokens)?;
    let heads = PagedHeads {
        query_heads,
        key_heads,
        size,
        value_size,
        query_dtype: q.dtype,
        // A quantised query goes with a cache of the same type.
        cache_dtype: q.dtype.min(k.dtype),
        output_dtype: op.out().unwrap_or(v).dtype,
    };
    Ok(over_batch(&heads, &lengths).assuming(Assumption::WholeContext))
}

/// AITER's attention for decoding. Each query sees all the keys of its sequence, and the
/// iteration's range or else the list of pages says how many keys there are in all.
fn decode(op: &Inputs) -> Result<Cost, Unmodeled> {
    let q = op.tensor("query")?;
    let keys = op.tensor("key_cache")?;
    let values = op.tensor("value_cache")?;
    let [tokens, heads, size] = q.shape()?;
    let [cache_pages, page_size, key_heads, _] = keys.shape()?;
    if let Some(lengths) =
        batch_around(op).and_then(|batch| batch.lengths_of_call(tokens, Reach::All))
    {
        let heads = PagedHeads {
            query_heads: heads,
            key_heads,
            size,
            value_size: values.length(-1)?,
            query_dtype: q.dtype,
            cache_dtype: keys.dtype,
            output_dtype: op.tensor("out")?.dtype,
        };
        return Ok(over_batch(&heads, &lengths).assuming(Assumption::LengthsOfIteration));
    }
    let list = op.tensor("kv_page_indices")?;
    let sequences = op.tensor("kv_indptr")?.length(0)?.saturating_sub(1);
    consistent((1..=tokens).contains(&sequences))?;
    let pages = list.numel();
    // In a CUDA graph the list has room for the longest context of every sequence, so a list that
    // is longer than the cache says nothing about the pages in use.
    if pages > cache_pages.into() {
        return Err(Unmodeled::NotRecorded(
            "how much of the paged cache each sequence holds",
        ));
    }
    let key_count = pages * op.size("block_size").unwrap_or(page_size);
    let page_bytes = (keys.dense_bytes() + values.dense_bytes()) / cache_pages;
    Ok(Cost::new(
        "2·Hq·pairs·(Dqk + Dv), over the keys in its list of pages",
        q.dtype,
    )
    .all_matmul_flops(
        key_count * tokens / sequences * heads * (Count::from(size) + values.length(-1)?) * 2,
    )
    .reads(q.stored_bytes() + list.stored_bytes() + page_bytes * pages)
    .writes(op.tensor("out")?.dense_bytes())
    .labelled(format!(
        "paged attention {tokens}×{heads}×{size} on {} keys",
        key_count.get().unwrap_or(0)
    ))
    .assuming(Assumption::AllPagesInUse))
}

/// If there is a residual, the kernel first adds the input to it, and writes that sum too.
fn rms_norm(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    let cost = normalised(x, true, true)
        .reads(op.input_bytes()?)
        .writes(op.out().unwrap_or(x).stored_bytes());
    Ok(match op.optional("residual")? {
        Some(residual) => cost
            .recounted("5 per element, and 1 for the residual", x.numel() * 6)
            .writes(residual.stored_bytes()),
        None => cost,
    })
}

/// Rotary embedding, in place. It turns as much of each head as the table of angles is wide.
fn rotary(op: &Inputs) -> Result<Cost, Unmodeled> {
    let positions = op.tensor("positions")?;
    let query = op.tensor("query")?;
    let table = op.tensor("cos_sin_cache")?;
    let head_size = op
        .size("head_size")
        .ok_or(Unmodeled::NotRecorded("the head size"))?;
    let rotated = table.length(-1)?;
    let heads =
        (query.numel() + op.optional("key")?.map_or(Count::ZERO, Tensor::numel)) / head_size;
    let elements = heads * rotated.min(head_size);
    let angles = table
        .dtype
        .bytes(positions.numel() * rotated)
        .min(table.stored_bytes());
    Ok(Cost::new("3 per rotated element", query.dtype)
        .flops(elements * 3)
        .reads(query.dtype.bytes(elements) + angles + positions.stored_bytes())
        .writes(query.dtype.bytes(elements))
        .in_place(true))
}

fn quantise(op: &Inputs) -> Result<Cost, Unmodeled> {
    let cost = Cost::per_element("1 per element", op.tensor("input")?, 1);
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(op.tensor("out")?.dense_bytes()))
}

fn cache_write(op: &Inputs) -> Result<Cost, Unmodeled> {
    let key = op.tensor("key")?;
    let value = op.tensor("value")?;
    let cache = op.tensor("key_cache")?;
    let cost = Cost::new(
        "0 FLOPs; writes only the new tokens' rows of the cache",
        key.dtype,
    )
    .reads(op.input_bytes()?);
    Ok(cost
        .writes(cache.dtype.bytes(key.numel() + value.numel()))
        .in_place(true))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn fused_operators_move_what_they_touch() {
        check(&[
            (
                "_C::fused_add_rms_norm",
                "bf16[4,8] bf16[4,8] bf16[8] 0.1",
                6 * 32,
                4 * 64 + 16,
            ),
            (
                "sgl_kernel::silu_and_mul",
                "bf16[4,8] bf16[4,16]",
                64,
                128 + 64,
            ),
            (
                "_C::rotary_embedding",
                "int64[4] bf16[4,16] bf16[4,8] 8 bf16[1000,8] 1",
                3 * 96,
                2 * 192 + 64 + 32,
            ),
            (
                "_C_cache_ops::reshape_and_cache_flash",
                "bf16[4,8] bf16[4,8] uint8[9999,8] uint8[9999,8] int64[4]",
                0,
                128 + 32 + 64,
            ),
            (
                "_C::static_scaled_fp8_quant",
                "fp8[32] bf16[32] f32[]",
                32,
                32 + 64 + 4,
            ),
        ]);
    }

    #[test]
    fn a_decode_reads_the_pages_in_its_list() {
        let head = "bf16[2,4,8] uint8[999] bf16[2,4,8] bf16[100,1,2,8] bf16[100,1,2,8]";
        let flops = 2 * 4 * 30 * 16;
        let bytes = 2 * 128 + 30 * 4 + 30 * 64;
        let wrapper = "sglang_profiler::attention_paged_attention_ragged_98";
        check(&[
            (
                "aiter::paged_attention_ragged",
                &format!("{head} 0.1 int32[3] int32[30] int32[2] 1 4"),
                flops,
                bytes,
            ),
            (
                wrapper,
                &format!("{head} int32[3] int32[30] int32[2] _"),
                flops,
                bytes,
            ),
        ]);
        assert!(
            cost(
                wrapper,
                &format!("{head} int32[3] int32[4096] int32[2] _"),
                &[]
            )
            .is_err()
        );
    }

    #[test]
    fn paged_attention_takes_lengths_from_the_step() {
        let args = "bf16[5,4,8] bf16[5,2,8] bf16[5,2,8] bf16[5,4,8]";
        // A prefill of 3 tokens sees 6 pairs; two decodes see 10 and 20 keys.
        let step = [(
            "execute_5_context_1(sq3sk3sqsq9sqsk9)_generation_2(sq2sk30sqsq2sqsk30)",
            "",
        )];
        let found = cost("vllm::unified_attention_with_output", args, &step).unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.byte_count()),
            (2 * 4 * 36 * 16, (2 * 160 + 33 * 2 * 16) * 2)
        );
        assert!(
            cost(
                "vllm::unified_attention_with_output",
                args,
                &[("execute_context_0(0)_generation_5(5)", "")]
            )
            .is_err()
        );
    }
}
