//! A serving engine decodes so few tokens at once that its matmuls mostly wait for the weights.
//!
//! A matmul reads its weights once for any batch. In half precision, each token adds one FLOP for
//! each byte of weights, so arithmetic becomes the limit only at peak / bandwidth tokens: the
//! ridge. On an H100 that is 989.4 TFLOP/s over 3350 GB/s, or 295 tokens. A decode of 32 tokens
//! could take many more at next to no cost. That shortens no step, so no saving is claimed.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::device::Unit;
use crate::link::StepId;
use crate::names::{BatchKind, Family};
use crate::run::{Engine, Piece, View};
use crate::trace::FastIndexMap;
use crate::units::{counted, median, micros};

/// A batch is small if it has less than this share of the tokens at the ridge.
const MAX_SHARE_OF_RIDGE: f64 = 0.25;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::Always,
    effects: &[],
    highlight: Highlight::Nothing,
    manual: Manual {
        title: "Decodes have too few tokens to use the GPU",
        looks_for: "The matmuls of decodes, if they take over half of the decodes' compute time, \
                    and the median decode has under a quarter of the tokens at which arithmetic \
                    would limit them. A mixture of experts does not count, since its further tokens read further weights.",
        floor: "The time that they take now: more tokens raise the rate, and shorten no step.",
        change: "Send more requests at once, or try speculative decoding.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let tokens_by_decode = tokens_by_decode(evidence);
    let token_counts = tokens_by_decode.values().map(|&tokens| tokens as f64);
    let Some(tokens) = median(token_counts.collect()) else {
        return Vec::new();
    };
    // Each further token of a mixture of experts reads further weights.
    let has_experts = evidence
        .passes
        .iter()
        .any(|pass| pass.units.iter().any(|unit| unit.piece == Piece::Experts));
    if has_experts {
        return Vec::new();
    }
    let Some(ridge) = tokens_at_ridge(view) else {
        return Vec::new();
    };

    let (matmul_time, call_time): (i64, i64) = view.call_ids().sum(|id| {
        let call = view.call(id);
        if !tokens_by_decode.contains_key(&call.step?) {
            return None;
        }
        if view.family(&call) == Family::Matmul {
            Some((call.time, call.time))
        } else {
            Some((0, call.time))
        }
    });
    let is_small = tokens < MAX_SHARE_OF_RIDGE * ridge;
    let is_mostly_matmuls = matmul_time * 2 > call_time;
    if !is_small || !is_mostly_matmuls {
        return Vec::new();
    }

    let tokens = counted(tokens as usize, "token");
    vec![Waste {
        place: format!("a decode reads the weights for only {tokens}"),
        count: tokens_by_decode.len() as u64,
        now_us: micros(matmul_time),
        floor_us: micros(matmul_time),
        note: format!("its matmuls would take little longer for up to about {ridge:.0}"),
        change: Change::none(advice(evidence.engine)),
        location: None,
        remedy: Remedy::NO_CALLS,
    }]
}

/// The tokens of each decode for which they are known.
fn tokens_by_decode(evidence: &Evidence) -> FastIndexMap<StepId, u64> {
    evidence
        .steps
        .iter()
        .filter(|step| &*step.kind == BatchKind::Decode)
        .filter_map(|step| Some((step.id, step.tokens?)))
        .collect()
}

/// The batch at which a half-precision matmul needs as long for its FLOPs as for its weights.
fn tokens_at_ridge(view: &View) -> Option<f64> {
    let device = view.device()?;
    let peak_tflop_s = device.peak_tflop_s(device.available(Unit::Bf16))?;
    Some(peak_tflop_s * 1e3 / device.memory_gb_s)
}

fn advice(engine: Option<Engine>) -> &'static str {
    match engine {
        Some(Engine::Vllm) => {
            "For more tokens a second, send more requests at once (up to --max-num-seqs), or try \
             --speculative-config."
        }
        Some(Engine::Sglang) => {
            "For more tokens a second, send more requests at once (up to --max-running-requests), \
             or try --speculative-algorithm."
        }
        // The ranges mark decodes, but no name says whose options would apply.
        None => "",
    }
}
