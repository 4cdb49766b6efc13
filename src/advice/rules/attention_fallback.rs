//! `scaled_dot_product_attention` falls back to its math back end.
//!
//! That back end is plain operators: it writes the scores out, and works in fp32. The user already
//! calls SDPA, so the advice is about why no fused kernel takes the inputs.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, time_of_calls};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::View;
use crate::trace::{Dtype, Signature};
use crate::units::ratio;

const HEAD_SIZE_MULTIPLE: u64 = 8;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "SDPA falls back to its math back end",
        looks_for: "The calls inside `_scaled_dot_product_attention_math`. Their backward \
             pass has no such operator around it, and is not counted.",
        floor: "The time of the matmuls among them, as an estimate. A fused kernel is \
             usually quicker still.",
        change: "Give SDPA inputs that a fused kernel takes. The advice names what the \
             recorded inputs show; `sdpa_kernel` makes PyTorch print its own reason.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let trace = &view.trace;
    let is_math = Tag::MathAttention.among(trace);
    let calls = evidence.unclaimed_calls_during(&trace.time_in(&is_math));
    let Some(&first) = calls.first() else {
        return Vec::new();
    };
    let mut matmuls = calls.clone();
    matmuls.retain(|&id| view.family(&view.call(id)).is_matmul_like());
    let kept_share = ratio(
        time_of_calls(view, &matmuls) as f64,
        time_of_calls(view, &calls) as f64,
    );

    let mut around = view.links.tree.lineage(view.call(first).op);
    let math = around.find(|&op| is_math[trace.op(op).name]);
    let reason = math.and_then(|op| reason(view, trace.op_signature(op)));
    let advice = reason.unwrap_or(
        "The inputs do not show why. Call it under sdpa_kernel with only the fused \
         back ends, and PyTorch prints its reason.",
    );
    let change = Change::new("Let SDPA use a fused kernel", advice).with_code(&[
        "from torch.nn.attention import SDPBackend, sdpa_kernel",
        "with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):",
        "    loss = model(batch)  # Raises an error that says why no kernel fits.",
    ]);
    let place = "scaled_dot_product_attention falls back to its math back end";
    vec![Waste::of_calls(
        evidence,
        calls,
        kept_share.unwrap_or(1.0),
        place,
        change,
    )]
}

/// What in the operator's inputs rules the fused kernels out. They are the query, the key, the value
/// and the mask.
fn reason(view: &View, inputs: &Signature) -> Option<&'static str> {
    let query = inputs.tensor(0)?;
    let key = inputs.tensor(1)?;
    let (&[_, query_heads, _, head_size], &[_, key_heads, _, _]) = (&query.dims[..], &key.dims[..])
    else {
        return Some(
            "The fused kernels take only inputs of four dimensions. Reshape them to \
             batch, heads, tokens and head size.",
        );
    };
    if !view.on_gpu() {
        return None;
    }
    if query.dtype == Dtype::Fp64 {
        Some("No fused kernel takes fp64. Run attention in bf16 or fp16.")
    } else if query_heads != key_heads {
        Some(
            "The keys have fewer heads than the queries. Of the fused kernels, only FlashAttention \
             takes that, and it needs half precision and no attn_mask. If your mask is only causal, \
             pass is_causal=True instead; otherwise repeat the keys and values to all heads.",
        )
    } else if !head_size.is_multiple_of(HEAD_SIZE_MULTIPLE) {
        Some("The head size is no multiple of 8. Pad it to one.")
    } else {
        None
    }
}
