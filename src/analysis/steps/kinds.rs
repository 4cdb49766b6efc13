//! Figures for each kind of step, such as a serving engine's prefills and its decodes.
//!
//! One mean would describe neither of two very different kinds, so the summary lists each kind with
//! its own spans and rates. The `description` module decides which kind a step is.

pub(crate) use super::description::letter;

use super::average::overall_rate;
use super::rows::StepRow;
use crate::names::BatchKind;
use crate::trace::FastIndexMap;
use crate::units::{median, ratio};
use serde::Serialize;
use std::cmp::Reverse;

/// A summary lists only this many of the commonest kinds.
const MAX_LISTED_KINDS: usize = 8;

/// The steps of one kind, on the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepKind {
    /// The name of the kind, as in [`StepRow::kind`].
    pub kind: String,
    /// The number of steps of this kind.
    pub steps: usize,
    /// The median span of the steps, in microseconds.
    pub median_us: f64,
    /// The 99th percentile of the steps' spans, in microseconds. With fewer than a hundred steps,
    /// it is the longest span.
    pub p99_us: f64,
    /// The median number of tokens in a step, on one rank. It is `None` unless the tokens of every
    /// step are known.
    pub tokens: Option<f64>,
    /// Tokens per second over all steps of this kind. For a job, it is the whole job's rate.
    pub tokens_per_s: Option<f64>,
    /// What `tokens_per_s` would be if each modeled kernel ran at its roof and nothing else took
    /// any time, and if speculative decoding guessed every token right.
    pub most_tokens_per_s: Option<f64>,
    /// Model FLOPs utilisation over all steps of this kind, as a fraction. See [`StepRow::mfu`].
    pub mfu: Option<f64>,
    /// Memory bandwidth utilisation over all steps of this kind, as a fraction. See
    /// [`StepRow::mbu`].
    pub mbu: Option<f64>,
    /// Whether the figures of any of the steps are lower bounds. See [`StepRow::is_lower_bound`].
    pub is_lower_bound: bool,
    /// The median idle time before a step, in microseconds. See [`StepRow::bubble_us`].
    pub bubble_us: Option<f64>,
    /// Whether the MFU of any step is an upper bound. See [`StepRow::is_upper_bound`].
    pub is_upper_bound: bool,
    /// The median number of a step's `tokens` that speculative decoding only guessed. If there are
    /// any, `tokens_per_s` leaves them out, and is a lower bound.
    pub speculative_tokens: Option<f64>,
}

/// Sums up the steps of one device by their kind. The commonest kind comes first.
pub(crate) fn step_kinds<'a>(rows: impl Iterator<Item = &'a StepRow>) -> Vec<StepKind> {
    let mut rows_by_kind: FastIndexMap<&str, Vec<&StepRow>> = FastIndexMap::default();
    for row in rows {
        rows_by_kind.entry(&row.kind).or_default().push(row);
    }
    // An engine also runs iterations with nothing in them. They have letters, and are left out.
    if rows_by_kind.keys().any(|kind| is_engine_kind(kind)) {
        rows_by_kind.retain(|kind, _| is_engine_kind(kind));
    }
    rows_by_kind.sort_by_cached_key(|_, rows| Reverse(rows.len()));
    rows_by_kind
        .into_iter()
        .take(MAX_LISTED_KINDS)
        .map(|(kind, rows)| StepKind::of(kind, &rows))
        .collect()
}

/// Whether a kind of step is a serving engine's, such as `decode`, rather than a letter.
pub(crate) fn is_engine_kind(kind: &str) -> bool {
    BatchKind::ALL.iter().any(|&known| kind == known)
}

impl StepKind {
    /// Sums up `rows`, of which there must be at least one.
    fn of(kind: &str, rows: &[&StepRow]) -> Self {
        let mut spans_us: Vec<f64> = rows.iter().map(|row| row.timeline.span_us).collect();
        spans_us.sort_by(f64::total_cmp);
        let total_span_us: f64 = spans_us.iter().sum();
        let bubbles_us = rows.iter().filter_map(|row| row.bubble_us).collect();

        // One step with unknown tokens makes the whole list `None`.
        let tokens_by_step: Option<Vec<f64>> = rows
            .iter()
            .map(|row| row.tokens.map(|tokens| tokens as f64))
            .collect();
        let guessed_by_step: Vec<f64> = rows
            .iter()
            .filter_map(|row| row.speculative_tokens)
            .map(|tokens| tokens as f64)
            .collect();
        let mut tokens_per_s = None;
        let mut most_tokens_per_s = None;
        if let Some(tokens_by_step) = &tokens_by_step {
            let total_tokens: f64 = tokens_by_step.iter().sum();
            let guessed_tokens: f64 = guessed_by_step.iter().sum();
            tokens_per_s = ratio((total_tokens - guessed_tokens) * 1e6, total_span_us);

            // A roof that the steps have already beaten is no upper limit.
            let time_at_roof_us: Option<f64> = rows.iter().map(|row| row.floor_us).sum();
            if let Some(time_at_roof_us) = time_at_roof_us
                && time_at_roof_us <= total_span_us
            {
                most_tokens_per_s = ratio(total_tokens * 1e6, time_at_roof_us);
            }
        }

        Self {
            kind: kind.to_owned(),
            steps: rows.len(),
            p99_us: percentile_99(&spans_us),
            median_us: median(spans_us).unwrap_or(0.0),
            tokens: tokens_by_step.and_then(median),
            tokens_per_s,
            most_tokens_per_s,
            mfu: overall_rate(rows, |row| row.mfu),
            mbu: overall_rate(rows, |row| row.mbu),
            is_lower_bound: rows.iter().any(|row| row.is_lower_bound),
            is_upper_bound: rows.iter().any(|row| row.is_upper_bound),
            speculative_tokens: median(guessed_by_step),
            bubble_us: median(bubbles_us),
        }
    }

    /// Whether this is a serving engine's kind, such as `decode`, rather than a letter.
    pub(crate) fn is_engine_kind(&self) -> bool {
        is_engine_kind(&self.kind)
    }
}

/// Returns the least of the `sorted` values that at least 99% of them do not exceed.
fn percentile_99(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() * 99).div_ceil(100) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_99th_percentile_of_few_values_is_the_largest() {
        assert_eq!(percentile_99(&[1.0, 2.0, 3.0]), 3.0);
    }

    #[test]
    fn the_99th_percentile_of_200_values_leaves_out_two() {
        let values: Vec<f64> = (1..=200).map(f64::from).collect();
        assert_eq!(percentile_99(&values), 198.0);
    }
}
