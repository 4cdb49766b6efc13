//! Many kernels read the logits of a language model, on the way to its loss and back.
//!
//! The logits have one value for each token and each word of the vocabulary, so every kernel that
//! reads them is slow. A loss that is fused with the head's matmul reads and writes them once. With
//! 50 million logits on an H100, that takes 200 MB / 3350 GB/s = 60 µs.
//!
//! ```text
//! head matmul   cast   log_softmax   log_softmax backward   cast   head's backward matmul
//!               `-------------------- counted ------------------'
//! ```
//!
//! With shapes, the logits are the largest input of a loss, and a call counts if it takes a tensor
//! of their size. Without shapes, only the times can tell logits from a small classifier's output.

use crate::advice::change::Change;
use crate::advice::evidence::{
    BetweenMatmuls, Evidence, Framework, between_matmuls, prices_with, time_of_calls, up_to_matmuls,
};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::link::AutogradPass;
use crate::names::{Family, Tag};
use crate::run::{CallId, Price, PriceId, View};
use crate::trace::{IdVec, Tensor, element_count};
use crate::units::micros;
use rustc_hash::FxHashSet;

/// A loss over fewer classes is taken to be a classifier's, not a language model's.
const MIN_VOCABULARY: u64 = 8192;
/// A fused loss still reads the logits and writes their gradient, so waste begins at three calls.
const MIN_READERS: usize = 3;
/// A fused loss reads each logit once and writes it once, in half precision.
const FUSED_BYTES_PER_LOGIT: f64 = 4.0;
/// The matmuls before and after a loss are looked for within this many calls.
const MAX_CALLS_AROUND_LOSS: usize = 64;
/// Without shapes, a softmax shorter than this is taken to be over few classes: its time is that of
/// any small operator.
const MIN_GPU_SOFTMAX_NS: i64 = 50_000;
/// The counterpart of [`MIN_GPU_SOFTMAX_NS`] for a trace without a GPU.
const MIN_CPU_SOFTMAX_NS: i64 = 1_000_000;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Many kernels read the logits",
        looks_for: "Three or more calls that read a loss's input of 8,192 classes or more, with \
                    no matmul between them and the loss. Without shapes, the calls around a \
                    loss's softmax of 50 µs or more (1 ms on a CPU), if together they outlast \
                    the matmul before them.",
        floor: "One read and one write of the logits in half precision. Without shapes or a \
                device, the longest of the calls, as an estimate.",
        change: "Fuse the loss with the head's matmul, and keep the logits in bf16.",
    },
};

/// The calls that read the logits.
struct Readers {
    calls: Vec<CallId>,
    /// The nanoseconds that one fused loss would take, if the size of the logits and the device are
    /// known.
    fused_time: Option<f64>,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let is_loss = prices_with(view, Tag::TokenLoss);
    let losses = evidence.unclaimed_calls(&is_loss);
    let segments: Vec<BetweenMatmuls> = losses
        .iter()
        .filter(|&&loss| view.autograd_pass(&view.call(loss)) == AutogradPass::Forward)
        .filter_map(|&loss| between_matmuls(view, loss, MAX_CALLS_AROUND_LOSS))
        .collect();
    let readers = if view.trace.has_shapes() {
        readers_by_shape(evidence, &losses)
    } else {
        readers_by_time(view, &segments, &is_loss)
    };
    let loss_count = count_losses(&segments).max(1);
    if readers.calls.len() < MIN_READERS * loss_count {
        return Vec::new();
    }

    let (fused_time, note) = match readers.fused_time {
        Some(time) => (time, "if fused"),
        None => (longest_time(view, &readers.calls), "if fused; estimated"),
    };
    let calls = evidence.claim(readers.calls);
    let now_us = micros(time_of_calls(view, &calls));
    let floor_us = now_us.min(loss_count as f64 * fused_time / 1e3);
    let change = Change::new(
        "Fuse the loss",
        "Fuse the loss with the head's matmul, as Liger's and Cut Cross-Entropy's \
         linear cross-entropy do, and keep the logits in bf16.",
    )
    .with_code(&[
        "from liger_kernel.transformers import LigerFusedLinearCrossEntropyLoss",
        "loss = LigerFusedLinearCrossEntropyLoss()(head.weight, hidden, labels)",
    ])
    .or_set(evidence.in_use, Framework::Trainer, "use_liger_kernel=True");
    vec![Waste {
        place: "many kernels read the logits".to_owned(),
        count: calls.len() as u64,
        now_us,
        floor_us,
        note: note.to_owned(),
        change,
        location: None,
        remedy: Remedy::saving(view, calls, now_us - floor_us),
    }]
}

/// The calls near the `losses` that take a tensor as large as the logits.
fn readers_by_shape(evidence: &Evidence, losses: &[CallId]) -> Readers {
    let view = evidence.view;
    let sizes_of_logits: FxHashSet<u64> = losses
        .iter()
        .filter_map(|&loss| wide_input_sizes(view, view.price(view.call(loss).price)).max())
        .collect();
    let takes_logits: IdVec<PriceId, bool> = view
        .prices()
        .iter()
        .map(|price| {
            !price.family.is_matmul_like()
                && price.family != Family::Optimizer
                && wide_input_sizes(view, price).any(|size| sizes_of_logits.contains(&size))
        })
        .collect();

    // A layer can be as wide as the vocabulary, but a matmul lies between it and the loss.
    let near_a_loss: FxHashSet<CallId> = losses
        .iter()
        .flat_map(|&loss| up_to_matmuls(view, loss, MAX_CALLS_AROUND_LOSS))
        .collect();
    let mut calls = evidence.unclaimed_calls(&takes_logits);
    calls.retain(|call| near_a_loss.contains(call));

    let logit_count = sizes_of_logits.iter().max().copied().unwrap_or(0);
    let fused_bytes = FUSED_BYTES_PER_LOGIT * logit_count as f64;
    Readers {
        calls,
        // One GB/s is one byte per nanosecond.
        fused_time: view.device().map(|device| fused_bytes / device.memory_gb_s),
    }
}

/// The element counts of those inputs of an operator whose last dimension could be a vocabulary.
fn wide_input_sizes<'a>(view: &'a View, price: &Price) -> impl Iterator<Item = u64> + use<'a> {
    view.trace.symbols.signatures[price.signature]
        .tensors()
        .filter(|tensor| is_as_wide_as_a_vocabulary(tensor))
        .filter_map(|tensor| element_count(&tensor.dims))
}

fn is_as_wide_as_a_vocabulary(tensor: &Tensor) -> bool {
    tensor.dims.len() > 1 && tensor.dims[tensor.dims.len() - 1] >= MIN_VOCABULARY
}

/// The calls of those segments around a loss that are slow enough to be over a vocabulary.
fn readers_by_time(
    view: &View,
    segments: &[BetweenMatmuls],
    is_loss: &IdVec<PriceId, bool>,
) -> Readers {
    let min_softmax_time = if view.on_gpu() {
        MIN_GPU_SOFTMAX_NS
    } else {
        MIN_CPU_SOFTMAX_NS
    };
    let mut calls = Vec::new();
    for segment in segments {
        let has_slow_softmax = segment
            .calls
            .iter()
            .map(|&id| view.call(id))
            .any(|call| is_loss[call.price] && call.time >= min_softmax_time);
        // Only over a vocabulary do such calls take as long as the matmul that makes their input.
        let outlasts_matmul =
            time_of_calls(view, &segment.calls) > view.call(segment.matmul_before).time;
        if has_slow_softmax && outlasts_matmul {
            calls.extend(&segment.calls);
        }
    }
    // A loss of several calls has listed its segment once for each of them.
    calls.sort_unstable();
    calls.dedup();
    Readers {
        calls,
        fused_time: None,
    }
}

/// One loss can consist of several calls, which all lie in the same segment.
fn count_losses(segments: &[BetweenMatmuls]) -> usize {
    let first_calls = segments.iter().filter_map(|segment| segment.calls.first());
    first_calls.collect::<FxHashSet<_>>().len()
}

/// The time of the longest call, in nanoseconds.
fn longest_time(view: &View, calls: &[CallId]) -> f64 {
    let times = calls.iter().map(|&call| view.call(call).time);
    times.max().unwrap_or(0) as f64
}
