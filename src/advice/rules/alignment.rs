//! A matmul is slow, and the rows of one of its matrices are not aligned for the Tensor Cores.
//!
//! The fastest kernels need each row to be a multiple of 16 bytes long, which in bf16 is 8
//! elements. A head with a vocabulary of 50257 misses that, and falls back to a slower kernel.
//! Padded to 50304, which is a multiple of 64, it does not.

use crate::advice::change::Change;
use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, Misalignment, SlowRow};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::units::joined;

/// Without shapes, an aligned kernel is taken to need at least this share of the time.
const SHARE_IF_ALIGNED: f64 = 0.25;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A slow matmul has sizes that Tensor Cores handle badly",
        looks_for: "A row of the operator table that is under 70% of its roof on a GPU's Tensor \
                    Cores, and has a matrix whose rows miss 16-byte alignment. Without shapes, matmuls whose kernels are named `align1` or `align2`.",
        floor: "Its time at the roof or, without shapes, a quarter of its time, as an estimate.",
        change: "Pad the sizes that the finding names. In vLLM or SGLang, try another back end.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let by_names = by_kernel_names(evidence);
    let mut rows_with_changes = Vec::new();
    for row in evidence.slow_rows() {
        if let Some(misalignment) = &row.misalignment {
            rows_with_changes.push((row, change(evidence, row, misalignment)));
        }
    }
    let mut found = Waste::of_slow_rows(rows_with_changes);
    found.push(by_names);
    found
}

fn by_kernel_names(evidence: &Evidence) -> Waste {
    let view = evidence.view;
    let mut calls = evidence.unclaimed_calls_with_kernel(Tag::MisalignedKernel);
    calls.retain(|&call| view.roof(&view.call(call)).is_none());
    let change = Change::uncertain(
        "Pad the matmul's sizes",
        format!(
            "The kernel's name shows that a size, often the vocabulary, is no multiple \
         of 8. Pad it to a multiple of 64; {} would name it.",
            view.trace.metadata.setting_for_shapes()
        ),
    );
    Waste::of_calls(
        evidence,
        calls,
        SHARE_IF_ALIGNED,
        "matmuls with misaligned sizes",
        change,
    )
}

fn change(evidence: &Evidence, row: &SlowRow, misalignment: &Misalignment) -> Change {
    if let Some(change) = engine_advice::try_another_backend(evidence, row) {
        return change;
    }
    let lengths = joined(&misalignment.lengths, " and ");
    let advice = format!(
        "Pad {lengths} to a multiple of {}, or better of 64, so that the fastest \
         kernels apply.",
        misalignment.multiple
    );
    Change::new(format!("Pad the size {lengths}"), advice)
}
