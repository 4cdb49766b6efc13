//! The diagnostics about an input, which every answer carries.

use super::{Analysis, kept};
use crate::analysis::input_diagnostics;
use crate::analysis::summary::tokens::one_rank_note;
use crate::diagnostic::{Code, Diagnostic};

/// These say only why FLOPs, roofs or tokens are missing, or where they come from.
const ABOUT_COSTS: [Code; 11] = [
    Code::PaddingCounted,
    Code::NoOperators,
    Code::NoShapes,
    Code::UnknownDevice,
    Code::NoCapture,
    Code::CaptureMismatch,
    Code::CaptureAmbiguous,
    Code::CaptureMatched,
    Code::ShapesBorrowed,
    Code::ModelFitted,
    Code::UnusedFormula,
];

/// Which ranks of a job an answer describes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    AllRanks,
    ShownRank,
}

impl Analysis {
    /// The warnings of the whole job are among them in either scope: which rank is shown, and what it waits for, both
    /// depend on the others. The scope only decides whether a note says which rank is shown.
    pub(crate) fn diagnostics(&self, scope: Scope) -> Vec<Diagnostic> {
        let mut found = kept(&self.diagnostics, || self.ask(input_diagnostics)).clone();
        if let Some(ranks) = &self.ranks {
            ranks.add_diagnostics(&self.view, &mut found);
            if scope == Scope::ShownRank {
                found.extend(ranks.one_shown(&self.view));
            }
        }
        found
    }

    /// For an answer with tokens per second of the whole input: says whose they are.
    pub(super) fn tokens_note(&self) -> Option<Diagnostic> {
        match &self.ranks {
            Some(ranks) => ranks.tokens_note(&self.view),
            None => one_rank_note(&self.view),
        }
    }

    /// The diagnostics for an answer that has no FLOPs or roofs, followed by its `own`.
    pub(super) fn diagnostics_without_costs(
        &self,
        scope: Scope,
        own: Vec<Diagnostic>,
    ) -> Vec<Diagnostic> {
        let mut found = self.diagnostics(scope);
        found.retain(|diagnostic| ABOUT_COSTS.into_iter().all(|code| diagnostic.code != code));
        found.extend(own);
        found
    }
}
