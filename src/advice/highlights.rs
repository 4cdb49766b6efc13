//! Tells the report's timeline what to highlight for a finding, so that it need not know the rules.

use super::evidence::{GapCause, fold_gaps};
use super::finding::Finding;
use super::rule::Highlight;
use super::rules::FindingKind;
use crate::run::View;
use crate::trace::Span;

impl Finding {
    /// Whether the finding highlights the idle time that [`idle_spans`] labels with `label`.
    /// Several kinds of finding can share one cause, so their highlights are compared.
    pub(crate) fn highlights_gaps_of(&self, label: FindingKind) -> bool {
        self.rule().highlight == label.rule().highlight
    }

    pub(crate) fn highlights_collectives(&self) -> bool {
        self.rule().highlight == Highlight::Collectives
    }

    /// Whether the finding highlights the copies between host and device.
    pub(crate) fn highlights_transfers(&self) -> bool {
        self.rule().highlight == Highlight::Transfers
    }
}

/// The idle time of the busiest device that touches `window`. Each part is labelled with the first
/// kind of finding that highlights its cause.
pub(crate) fn idle_spans(view: &View, window: Span) -> Vec<(FindingKind, Span)> {
    fold_gaps(view, |spans: &mut Vec<_>, part| {
        if part.span.overlap(window) <= 0 {
            return;
        }
        // Without a GPU nothing is launched, so such gaps count as host work.
        let cause = if !view.on_gpu() && part.cause == GapCause::Launching {
            GapCause::HostWork
        } else {
            part.cause
        };
        if let Some(kind) = first_kind_highlighting(cause) {
            spans.push((kind, part.span));
        }
    })
}

fn first_kind_highlighting(cause: GapCause) -> Option<FindingKind> {
    FindingKind::ALL
        .into_iter()
        .find(|kind| kind.rule().highlight == Highlight::Gaps(cause))
}
