//! Fused mixtures of experts. Routing is never recorded, so it is taken to be even.
//!
//! The FLOPs do not depend on which experts the tokens pick, but the traffic does: only the weights
//! of experts in use are read. If 4 tokens each pick 2 of 8 experts at random, an expert is missed
//! with a chance of (6/8)⁴, or 32%, so the weights of 5 experts are counted.

use super::Family::Matmul;
use super::shapes::consistent;
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::Tag;
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Matmul, "vllm::moe_forward vllm::moe_forward_shared", from_views).needing(Needs::Children),
    Rule::new(
        Matmul,
        "vllm::fused_experts vllm::inplace_fused_experts vllm::outplace_fused_experts vllm::rocm_aiter_fused_moe \
         sglang::inplace_fused_experts sglang::outplace_fused_experts aiter::fused_moe_",
        from_arguments,
    )
    .nested(Nesting::Everything),
];

/// One call of a mixture of experts, as one rank runs it.
struct Layer<'a> {
    hidden: &'a Tensor,
    /// The weights of the experts on this rank, which may hold two 4-bit values in a byte.
    up: &'a Tensor,
    down: &'a Tensor,
    top_k: u64,
    /// The experts of all ranks, among which the router chooses.
    all_experts: Option<u64>,
    /// The dtype of the arithmetic.
    dtype: Dtype,
}

impl Layer<'_> {
    /// Each token runs through the two matrices of those of its `top_k` experts that are on this
    /// rank.
    fn cost(&self) -> Result<Cost, Unmodeled> {
        let Self {
            hidden,
            up,
            down,
            top_k,
            ..
        } = *self;
        let [tokens, width] = hidden.shape()?;
        let [experts, rows, columns] = up.shape()?;
        let all_experts = self.all_experts.unwrap_or(experts).max(experts);
        let is_packed =
            matches!(up.dtype, Dtype::U8 | Dtype::Fp4x2) && [rows, columns].contains(&(width / 2));
        consistent(is_packed || [rows, columns].contains(&width))?;
        consistent((1..=all_experts).contains(&top_k) && down.dims.first() == Some(&experts))?;
        let values_per_expert = (up.numel() + down.numel()) / experts * (1 + u64::from(is_packed));
        let routed_here = Count::from(tokens) * top_k * experts;
        let active = (experts as f64 * share_in_use(top_k, all_experts, tokens)).round() as u64;
        Ok(Cost::new(
            "2·tokens·top_k·(one expert's weights); the weights of each expert in use are read once",
            self.dtype,
        )
        .all_matmul_flops(values_per_expert * routed_here * 2 / all_experts)
        .reads(hidden.stored_bytes() + (up.dense_bytes() + down.dense_bytes()) / experts * active)
        .writes(hidden.dense_bytes())
        .labelled(format!("experts {top_k} of {all_experts} on {tokens}×{width}"))
        .assuming(Assumption::EvenRouting { active, experts })
        .assuming_if(is_packed, Assumption::PackedWeights))
    }
}

/// The cost of an operator that takes the experts' weights as arguments.
fn from_arguments(op: &Inputs) -> Result<Cost, Unmodeled> {
    let hidden = op.tensor("hidden_states")?;
    let up = op.tensor("w1")?;
    let down = op.tensor("w2")?;
    // AITER's map may end in a few places that stand for no expert.
    let local = up.length(0)?;
    let mapped = op
        .optional("expert_map")?
        .and_then(|map| map.numel().get()?.checked_div(local))
        .map(|ranks| ranks * local);
    let is_on = |flag| op.flag(flag) == Some(true);
    // With these flags, the operator quantises the activations itself.
    let quantised = if is_on("use_fp8_w8a8") {
        Some(Dtype::Fp8)
    } else if is_on("use_int8_w8a8") {
        Some(Dtype::I8)
    } else {
        aiter_precision(op, up)
    };
    let is_in_doubt = quantised.is_none() && is_on("quant_type");
    let all_experts = op
        .size("global_num_experts")
        .filter(|&count| count > 0)
        .or(mapped);
    let top_k = op.tensor("topk_ids")?.length(-1)?;
    let dtype = quantised.unwrap_or(hidden.dtype);
    let cost = Layer {
        hidden,
        up,
        down,
        top_k,
        all_experts,
        dtype,
    }
    .cost()?;
    Ok(cost.assuming_if(is_in_doubt, Assumption::ActivationsNotQuantised))
}

/// AITER's `fused_moe_` quantises the activations to the weights' type, but not for MXFP4 with its
/// own SwiGLU.
fn aiter_precision(op: &Inputs, weights: &Tensor) -> Option<Dtype> {
    const PER_1X32: u64 = 3;
    const SILU: u64 = 0;
    const GELU: u64 = 1;
    match weights.dtype {
        Dtype::Fp8 | Dtype::I8 if op.flag("quant_type") == Some(true) => Some(weights.dtype),
        Dtype::Fp4x2 | Dtype::U8 if op.size("quant_type") == Some(PER_1X32) => {
            matches!(op.size("activation"), Some(SILU | GELU)).then_some(Dtype::Fp4x2)
        }
        _ => None,
    }
}

/// The cost of vLLM's whole layer. Its operator takes no weights, but the operators inside it make
/// views of them, and a `topk` inside it shows how many experts each token picks.
fn from_views(op: &Inputs) -> Result<Cost, Unmodeled> {
    let hidden = op.tensor("hidden_states")?;
    let count = op.tensor("router_logits")?.length(-1)?;
    let width = hidden.length(-1)?;
    let children = op.context.related;
    let mut weights: Vec<&Tensor> = children
        .iter()
        .filter_map(|child| child.signature.tensor(0))
        .filter(|tensor| is_expert_weight(tensor, count, width))
        .collect();
    weights.dedup();
    let router = children.iter().find(|child| Tag::TopK.fits(child.name));
    match (
        &weights[..],
        router.and_then(|router| router.signature.int(1)),
    ) {
        (&[up, down], Some(top_k @ 1..)) => Layer {
            hidden,
            up,
            down,
            top_k: top_k as u64,
            all_experts: None,
            dtype: hidden.dtype,
        }
        .cost(),
        _ => Err(Unmodeled::NoExpertWeights),
    }
}

/// Whether a tensor has one matrix for each of `count` experts, of a size that suits tokens of this
/// `width`. The long side may be half the width, because packed weights hold two values in a byte.
fn is_expert_weight(tensor: &Tensor, count: u64, width: u64) -> bool {
    /// A matrix that is this many times narrower than a token can still be a weight. Thinner
    /// tensors are taken to be something else, such as scales.
    const MAX_NARROWING: u64 = 16;
    let [experts, rows, columns] = tensor.dims[..] else {
        return false;
    };
    experts == count && rows.min(columns) >= width / MAX_NARROWING && rows.max(columns) >= width / 2
}

/// The expected share of `experts` that get a token, if each token picks `top_k` at random.
pub(super) fn share_in_use(top_k: u64, experts: u64, tokens: u64) -> f64 {
    1.0 - (1.0 - top_k as f64 / experts as f64).powf(tokens as f64)
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::cost;
    use crate::trace::Dtype;

    const LAYER: &str = "bf16[64,16] fp8[2,8,16] fp8[2,16,4] f32[64,2] int32[64,2]";

    #[test]
    fn a_rank_does_its_share_of_the_routed_work() {
        let quarter = 2 * 64 * 2 * (8 * 16 + 16 * 4) / 4;
        for (name, rest) in [
            ("aiter::fused_moe_", "int32[9] 0 0 0"),
            ("vllm::fused_experts", "_ 0 0 0 0 0 _ 0 8 int32[8] _ _"),
            (
                "vllm::inplace_fused_experts",
                "_ 0 0 0 0 0 0 8 int32[8] _ _",
            ),
        ] {
            assert_eq!(
                cost(name, &format!("{LAYER} {rest}"), &[])
                    .unwrap()
                    .matmul_flop_count(),
                quarter,
                "{name}"
            );
        }
    }

    #[test]
    fn quantised_activations_run_on_the_narrow_units() {
        let dtype = |rest| {
            cost(
                "sglang::inplace_fused_experts",
                &format!("{LAYER} {rest}"),
                &[],
            )
            .unwrap()
            .dtype
        };
        assert_eq!(dtype("_ _ _ 1 0 1 0 0 0 0 f32[2] f32[2]"), Dtype::Fp8);
        assert_eq!(dtype("_ _ _ 0 1 0 0 0 0 f32[2] f32[2]"), Dtype::Fp8);
        assert_eq!(dtype("_ _ _ 1 0 0 0 0 0 0 _ _"), Dtype::Bf16);
    }

    #[test]
    fn experts_come_from_child_views_at_the_wider_precision() {
        let children = [
            ("TopK", "bf16[1,4] 2"),
            ("aten::view", "uint8[4,8,64]"),
            ("aten::view", "uint8[4,16,16]"),
        ];
        let found = cost("vllm::moe_forward", "bf16[1,16] bf16[1,4]", &children).unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.byte_count()),
            (2 * 2 * (16 * 64 + 32 * 16), 64 + 2 * 768)
        );
        assert_eq!(found.dtype, Dtype::Bf16);
        assert!(cost("vllm::moe_forward", "bf16[1,16] bf16[1,4]", &[]).is_err());
    }
}
