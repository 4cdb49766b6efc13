//! A matmul is slow, and the rows of one of its matrices are not aligned for the Tensor Cores.
//!
//! The fastest kernels need each row to be a multiple of 16 bytes long, which in bf16 is 8
//! elements. A head with a vocabulary of 50257 misses that, and falls back to a slower kernel.
//! Padded to 50304, which is a multiple of 64, it does not.

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, Misalignment, SlowRow};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::units::joined;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A slow matmul has sizes that Tensor Cores handle badly",
        looks_for: "A row of the operator table that is under 70% of its roof on a GPU's Tensor \
                    Cores, and has a matrix whose rows miss 16-byte alignment.",
        floor: "Its time at the roof.",
        change: "Pad the sizes that the finding names. In vLLM or SGLang, try another back end.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let mut rows_with_advice = Vec::new();
    for row in evidence.slow_rows() {
        if let Some(misalignment) = &row.misalignment {
            rows_with_advice.push((row, advice(evidence, row, misalignment)));
        }
    }
    Waste::of_slow_rows(rows_with_advice)
}

fn advice(evidence: &Evidence, row: &SlowRow, misalignment: &Misalignment) -> String {
    if let Some(advice) = engine_advice::try_another_backend(evidence, row) {
        return advice.to_owned();
    }
    format!(
        "Pad {} to a multiple of {}, or better of 64, so that the fastest kernels apply.",
        joined(&misalignment.lengths, " and "),
        misalignment.multiple
    )
}
