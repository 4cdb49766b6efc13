//! Chooses the warnings and notes about an input that each result carries.

use super::{Analysis, cached};
use crate::analysis::diagnostics::tokens::one_rank_note;
use crate::analysis::input_diagnostics;
use crate::diagnostic::{Code, Diagnostic, Severity};

/// These codes say only why FLOPs, roofs or tokens are missing, or where they come from.
const CODES_ABOUT_COSTS: [Code; 11] = [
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

/// Which ranks of a job a result describes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    AllRanks,
    ShownRank,
}

impl Analysis {
    /// The diagnostics about the input.
    ///
    /// Both scopes include the warnings of the whole job, because the other ranks decide which rank
    /// is shown and what it waits for. `ShownRank` only adds a note that names the shown rank.
    pub(crate) fn diagnostics(&self, scope: Scope) -> Vec<Diagnostic> {
        let compute = || self.ask(input_diagnostics);
        let mut diagnostics = cached(&self.cache.input_diagnostics, compute).clone();
        if let Some(ranks) = &self.ranks {
            ranks.add_diagnostics(&self.view, &mut diagnostics);
            if scope == Scope::ShownRank
                && let Some(note) = ranks.one_rank_shown_note(&self.view)
            {
                diagnostics.push(note);
            }
        }
        diagnostics
    }

    /// The diagnostics about the input, for a result that has no FLOPs or roofs.
    pub(super) fn diagnostics_without_costs(&self, scope: Scope) -> Vec<Diagnostic> {
        let mut diagnostics = self.diagnostics(scope);
        diagnostics.retain(|diagnostic| !is_about_costs(diagnostic));
        diagnostics
    }

    /// A note that says which ranks a figure of tokens per second covers, if that is in doubt.
    pub(super) fn tokens_note(&self) -> Option<Diagnostic> {
        match &self.ranks {
            Some(ranks) => ranks.tokens_note(&self.view),
            None => one_rank_note(&self.view),
        }
    }

    fn summary_diagnostics(&self) -> &[Diagnostic] {
        cached(&self.cache.summary_diagnostics, || {
            self.summary().diagnostics
        })
        .as_slice()
    }

    /// The warnings of the summary, which Python gives with a report.
    #[doc(hidden)]
    pub fn summary_warnings(&self) -> Vec<String> {
        messages(self.summary_diagnostics(), Severity::Warning)
    }

    /// The warnings about the input, which Python gives with an annotated trace.
    #[doc(hidden)]
    pub fn input_warnings(&self) -> Vec<String> {
        messages(&self.diagnostics(Scope::AllRanks), Severity::Warning)
    }
}

#[cfg(feature = "charts")]
impl Analysis {
    /// A chart carries the diagnostics of the result that it draws.
    pub(crate) fn chart_diagnostics(&self, kind: crate::ChartKind) -> Vec<Diagnostic> {
        use crate::ChartKind::*;
        match kind {
            Roofline | Steps | Operators => self.summary_diagnostics().to_vec(),
            Bandwidth | Waiting => self.comms().diagnostics,
            Timeline => self.diagnostics(Scope::AllRanks),
            Memory | Families => self.diagnostics(Scope::ShownRank),
        }
    }
}

fn is_about_costs(diagnostic: &Diagnostic) -> bool {
    CODES_ABOUT_COSTS
        .into_iter()
        .any(|code| diagnostic.code == code)
}

/// The messages of the diagnostics that have this severity.
pub(super) fn messages(diagnostics: &[Diagnostic], severity: Severity) -> Vec<String> {
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == severity)
        .map(|diagnostic| diagnostic.message.clone())
        .collect()
}
