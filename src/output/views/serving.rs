//! One line for each kind of step that has tokens, such as an engine's prefills and decodes.
//!
//! ```text
//! Decode ×40, 8 tokens: 6.10 ms · p99 6.42 ms · 1,311 tokens/s · bandwidth used 71.0%
//! ```

use super::utilisation;
use crate::analysis::{StepKind, Summary};
use crate::units::{duration, grouped};

/// With fewer steps, the 99th percentile is only the longest step.
const MIN_STEPS_FOR_P99: usize = 20;

pub(crate) fn kind_lines(summary: &Summary) -> Vec<String> {
    let is_only_kind = summary.step_kinds.len() == 1;
    summary
        .step_kinds
        .iter()
        .filter(|kind| kind.is_engine_kind() || kind.tokens.is_some())
        .map(|kind| kind_line(kind, is_only_kind))
        .collect()
}

fn kind_line(kind: &StepKind, is_only_kind: bool) -> String {
    let subject = kind_in_words(kind, is_only_kind);
    let mut parts = vec![format!("{subject}: {}", duration(kind.median_us))];
    if kind.steps >= MIN_STEPS_FOR_P99 {
        parts.push(format!("p99 {}", duration(kind.p99_us)));
    }
    // A draft yields only guesses, and so has no rate worth showing.
    if let Some(rate) = kind.tokens_per_s
        && rate > 0.0
    {
        let sign = if kind.speculative_tokens.is_some() {
            "≥"
        } else {
            ""
        };
        parts.push(format!("{sign}{} tokens/s", grouped(rate)));
    }
    if let Some(rate) = kind.most_tokens_per_s {
        parts.push(format!("at most {}", grouped(rate)));
    }

    // The peak that the steps come closer to is the one that limits them.
    let (name, share_of_peak) = if kind.mfu > kind.mbu {
        ("MFU", kind.mfu)
    } else {
        ("bandwidth used", kind.mbu)
    };
    if let Some(share) = share_of_peak {
        parts.push(format!(
            "{name} {}",
            utilisation(
                share,
                kind.is_lower_bound,
                kind.is_upper_bound && kind.mfu > kind.mbu
            )
        ));
    }

    if let Some(time_us) = kind.bubble_us {
        parts.push(format!("bubble {}", duration(time_us)));
    }
    parts.join(" · ")
}

/// Such as `Decode ×40, 8 tokens`.
fn kind_in_words(kind: &StepKind, is_only_kind: bool) -> String {
    let mut words = if kind.is_engine_kind() {
        let (initial, rest) = kind.kind.split_at(1);
        initial.to_uppercase() + rest
    } else if is_only_kind {
        "Step".to_owned()
    } else {
        format!("Step of kind {}", kind.kind)
    };
    if kind.steps > 1 {
        words += &format!(" ×{}", kind.steps);
    }
    if let Some(tokens) = kind.tokens {
        let noun = if tokens == 1.0 { "token" } else { "tokens" };
        words += &format!(", {} {noun}", grouped(tokens));
    }
    words
}
