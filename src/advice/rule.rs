//! What a rule consists of. No part has a default, so a rule that lacks one does not compile.

use super::evidence::{CollectiveCause, Evidence, GapCause};
use super::waste::Waste;
use crate::run::SyncOrigin;
use crate::run::dependencies::Activity;

/// A saving is notable when it is more than the run's span divided by this number, which is 0.25%
/// of the span. Smaller savings are within the noise of a measurement.
const SPAN_OVER_MIN_SAVING: f64 = 400.0;

/// One kind of finding. Each file of `rules/` defines one, as its constant `RULE`.
pub(super) struct Rule {
    /// Looks for the waste, and says what to change: in PyTorch, or in the serving engine that
    /// [`Evidence::engine`] names.
    pub find: fn(&Evidence) -> Vec<Waste>,
    /// How large a saving has to be for the user to see the finding.
    pub shown: Shown,
    /// What the recommended change does to the simulation. Without an effect, its likely saving
    /// is 0. A [`Change`](super::change::Change) can name other effects.
    pub effects: &'static [Effect],
    /// What the report's timeline highlights when the user selects the finding.
    #[cfg_attr(
        not(feature = "charts"),
        expect(dead_code, reason = "only the report reads it")
    )]
    pub highlight: Highlight,
    /// The rule's section of `docs/findings.md`.
    pub manual: Manual,
}

/// How large a saving has to be for the user to see the finding.
#[derive(Clone, Copy)]
pub(super) enum Shown {
    /// The saving must exceed 0.25% of the span. This suits nearly every rule.
    IfNotable,
    /// Any saving will do, because the waste costs more than the time that the rule can measure.
    IfAnySaving,
    /// The finding is shown although it claims no saving.
    Always,
}

impl Shown {
    pub fn admits(self, saves_us: f64, span_us: f64) -> bool {
        match self {
            Self::IfNotable => saves_us > span_us / SPAN_OVER_MIN_SAVING,
            Self::IfAnySaving => saves_us > 0.0,
            Self::Always => true,
        }
    }
}

/// One thing that a change does to the dependency graph. `scenario.rs` carries these out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// The calls of the finding's [`Remedy`](super::waste::Remedy) get quicker by its factors.
    SpeedsUpCalls,
    /// All nodes of this activity take no time. Host time, compute and communication have more
    /// specific effects.
    Removes(Activity),
    /// The host's periods of plain work of over 1 ms take no time.
    RemovesLongHostWork,
    /// The host's shorter periods of plain work take no time.
    RemovesShortHostWork,
    /// The host goes on without waiting in the syncs with this origin.
    DropsSyncs(SyncOrigin),
    /// Each rank computes for the mean time between two collectives.
    EvensOutRanks,
    /// The short gaps before queued kernels shrink to those inside a CUDA graph.
    ClosesKernelGaps,
    /// The long gaps before queued kernels shrink to those inside a CUDA graph.
    ClosesStreamWaits,
    /// The collectives with this cause take no time.
    RemovesCollectives(CollectiveCause),
    /// The collectives with this cause take their attainable time, or none if that is unknown.
    SpeedsUpCollectives(CollectiveCause),
}

/// What the report's timeline highlights for a finding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Highlight {
    /// The calls of the finding's [`Remedy`](super::waste::Remedy).
    Calls,
    /// The idle time with this cause.
    Gaps(GapCause),
    /// All collectives.
    Collectives,
    /// All copies between host and device.
    Transfers,
    Nothing,
}

/// What the manual says about a rule, in Markdown.
pub(super) struct Manual {
    /// What is slow, in a few words and without a full stop, for the table of contents.
    pub title: &'static str,
    /// A paragraph on what the rule looks for, and so on what `now_us` counts.
    pub looks_for: &'static str,
    /// What `floor_us` is.
    pub floor: &'static str,
    /// What the rule recommends.
    pub change: &'static str,
}

impl Manual {
    /// Whether every part has some text. The registry checks this while it is compiled.
    pub const fn is_complete(&self) -> bool {
        !self.title.is_empty()
            && !self.looks_for.is_empty()
            && !self.floor.is_empty()
            && !self.change.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notable_saving_exceeds_a_quarter_of_a_percent() {
        assert!(!Shown::IfNotable.admits(25.0, 10_000.0));
        assert!(Shown::IfNotable.admits(26.0, 10_000.0));
        assert!(Shown::IfAnySaving.admits(1.0, 10_000.0));
        assert!(!Shown::IfAnySaving.admits(0.0, 10_000.0));
    }
}
