//! An operator runs far below what the hardware allows, and no other rule says why.
//!
//! A bf16 matmul of 2 GFLOP needs 2 µs at the roof of an H100. If it takes 100 µs, it is at 2% of
//! the roof, and up to 98 µs could go. `evidence/slow_rows.rs` finds such rows of the operator
//! table. This file chooses the likeliest remedy, from the operator's family and its inputs.

use crate::advice::change::Change;
use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, SlowRow};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::control::Control;
use crate::cost::Assumption;
use crate::names::{Family, Tag};
use crate::run::{Chore, View};
use crate::trace::Dtype;

/// The time of a shorter call on a GPU is mostly the fixed cost of starting a kernel.
const MIN_CALL_US: f64 = 12.0;
/// A matmul that takes this long fills the GPU, so a larger one would be no closer to the roof.
const MIN_LARGE_MATMUL_US: f64 = 50.0;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "An operator runs below its roof",
        looks_for: "A row of the operator table that is under 70% of its \
                    [roof](method.md#the-roof), without the calls that other findings count. \
                    Rows that differ only in strides or operand order make one finding.",
        floor: "Its time at the roof.",
        change: "It depends on the operator: larger calls, another back end or kernel, \
                 `channels_last`, or fewer copies. Whether a faster kernel exists is unknown, so the gain is not predicted.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let mut rows_with_changes = Vec::new();
    for row in evidence.slow_rows() {
        // The rule `alignment` has the other rows.
        if row.misalignment.is_none() {
            rows_with_changes.push((row, change(evidence, row)));
        }
    }
    Waste::of_slow_rows(rows_with_changes)
}

fn change(evidence: &Evidence, row: &SlowRow) -> Change {
    let view = evidence.view;
    if let Some(change) = engine_advice::try_another_backend(evidence, row) {
        return change;
    }
    if view.on_gpu() && row.time_us < MIN_CALL_US * row.count as f64 {
        return Change::uncertain(
            "Make the calls larger",
            "Each call is too small to fill the GPU. Raise the batch size, or merge \
             calls.",
        );
    }
    match row.family {
        Family::Attention
            if view.on_gpu()
                && view
                    .cost(&row.longest)
                    .is_some_and(|cost| cost.dtype == Dtype::Fp32) =>
        {
            Change::uncertain(
                "Use mixed precision",
                "FlashAttention needs bf16 or fp16, which torch.autocast gives it.",
            )
        }
        Family::Attention => Change::uncertain(
            "Try another attention kernel",
            advice_for_attention(view, row),
        ),
        Family::Convolution => {
            Change::uncertain("Tune the convolutions", advice_for_convolution(view, row))
        }
        Family::Matmul => Change::uncertain(
            title_for_matmul(view, row),
            advice_for_matmul(evidence, row),
        ),
        Family::Compiled => Change::uncertain(
            "Tune the generated kernels",
            "Pass mode=\"max-autotune\" to torch.compile.",
        ),
        _ => Change::uncertain(
            "Check that operator's inputs",
            advice_for_other_operator(evidence, row),
        ),
    }
}

fn advice_for_attention(view: &View, row: &SlowRow) -> String {
    if let Some(cost) = view.cost(&row.longest)
        && cost.assumptions.iter().any(Assumption::is_about_lengths)
    {
        return format!(
            "Its lengths are assumed, so the real gap may be smaller; check with {}, then try \
             another attention back end.",
            Control::Explain
        );
    }
    let advice = if view.on_gpu() {
        "Try another back end with torch.nn.attention.sdpa_kernel, or a newer FlashAttention."
    } else {
        "Try another back end with torch.nn.attention.sdpa_kernel, or bf16 if this CPU has it."
    };
    advice.to_owned()
}

fn advice_for_convolution(view: &View, row: &SlowRow) -> &'static str {
    let is_tuned = view.host.time_of_chore(Chore::Tuning).hull().is_some();
    let can_tune = view.on_gpu() && !is_tuned;
    match (is_channels_last(view, row), can_tune) {
        (true, true) => {
            "If the input sizes repeat, set torch.backends.cudnn.benchmark = True. \
             Keep the channels a multiple of 8."
        }
        (true, false) => {
            "The library has chosen this kernel already. Keep the channels a multiple \
             of 8."
        }
        (false, true) => {
            "Try channels_last and, if the input sizes repeat, \
             torch.backends.cudnn.benchmark = True."
        }
        (false, false) => "Try channels_last.",
    }
}

/// Whether the matmul runs a kernel of cuBLAS or of its counterpart on ROCm.
fn is_vendors(view: &View, row: &SlowRow) -> bool {
    let kernel = row.longest.kernel;
    kernel.is_some_and(|kernel| Tag::BlasKernel.fits(view.trace.name(kernel)))
}

fn is_large(row: &SlowRow) -> bool {
    row.time_us >= MIN_LARGE_MATMUL_US * row.count as f64
}

fn title_for_matmul(view: &View, row: &SlowRow) -> &'static str {
    if row.is_memory_bound || (is_vendors(view, row) && !is_large(row)) {
        "Make the matmuls larger"
    } else if is_vendors(view, row) {
        "Try a narrower dtype"
    } else if view.on_gpu() {
        "Tune the matmuls"
    } else {
        "Check the number of threads"
    }
}

fn advice_for_matmul(evidence: &Evidence, row: &SlowRow) -> &'static str {
    let view = evidence.view;
    if row.is_memory_bound {
        "Bandwidth limits this matmul. Batch more rows, or shrink the weights."
    } else if is_vendors(view, row) && is_large(row) {
        "This is already the kernel of the vendor's library, and a search such as TunableOp seldom \
         finds a much faster one. Only less work would gain much, or a narrower dtype: bf16 \
         for fp32, or fp8 for bf16 on a GPU that has it."
    } else if is_vendors(view, row) {
        "This is already the kernel of the vendor's library, and a search such as \
             TunableOp seldom finds a much faster one. Larger matmuls get closer to the \
             roof."
    } else if view.on_gpu() {
        "Search for a faster kernel, with TunableOp or max-autotune. The best \
             reach only 50 to 85% of a datasheet peak."
    } else {
        "This is already the kernel of the BLAS library. Check the number of threads."
    }
}

fn advice_for_other_operator(evidence: &Evidence, row: &SlowRow) -> &'static str {
    let view = evidence.view;
    let is_aten = view.price(row.longest.price).is_aten;
    let is_batch_norm = row.family == Family::Norm && Tag::BatchNorm.fits(&row.name);
    if row.family == Family::DataMovement && is_aten {
        "Avoid the copy: keep one layout and dtype, so that contiguous(), to() and cat() have \
         nothing to do."
    } else if evidence.in_use.compiles || !evidence.in_use.can_compile || !is_aten {
        // torch.compile has had its chance, or cannot look into the operator.
        "Check for strided or broadcast inputs, or look for a faster kernel."
    } else if is_batch_norm && !is_channels_last(view, row) {
        "Try channels_last, or let torch.compile fuse it with its neighbours."
    } else {
        "Check for strided or broadcast inputs, or let torch.compile fuse it with its neighbours."
    }
}

/// Whether the first input is a batch of images whose channels lie next to each other in memory.
fn is_channels_last(view: &View, row: &SlowRow) -> bool {
    let signature = &view.trace.symbols.signatures[view.price(row.longest.price).signature];
    let Some(input) = signature.tensor(0) else {
        return false;
    };
    input.dims.len() > 3 && input.dims[1] > 1 && input.strides.get(1) == Some(&1)
}
