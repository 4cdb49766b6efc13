//! `stacks`: folded stacks, for flame-graph tools. Of a job, they are the shown rank's.

use crate::analysis::{self, StackWeight};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::output::views;
use std::collections::BTreeMap;

pub(crate) struct StacksQuestion {
    /// What a stack's number counts.
    pub weight: StackWeight,
    /// Keeps only the modules in each stack.
    pub modules_only: bool,
}

pub(crate) struct StacksReply<'a> {
    /// The weight of each distinct stack, whose frames run from the outermost to the operator.
    weights: BTreeMap<Vec<&'a str>, u128>,
    pub diagnostics: Vec<Diagnostic>,
}

impl StacksQuestion {
    pub fn ask<'a>(&self, analysis: &'a Analysis) -> StacksReply<'a> {
        StacksReply {
            weights: analysis::stacks(&analysis.view, self.weight, self.modules_only),
            diagnostics: analysis.diagnostics(Scope::ShownRank),
        }
    }
}

impl StacksReply<'_> {
    /// One line for each stack, such as `forward;Linear;aten::mm 1200`.
    pub fn folded(&self) -> String {
        views::ops::folded(&self.weights)
    }
}
