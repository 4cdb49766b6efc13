//! `stacks`: folded stacks, for flame-graph tools. Of a job, they are the shown rank's.

use super::arguments::choice;
use crate::analysis::{self, StackWeight};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::views;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StacksQuestion {
    /// What a stack's number counts.
    #[serde(deserialize_with = "choice")]
    pub weight: StackWeight,
    /// Keeps only the modules in each stack.
    pub modules: bool,
    /// Keeps only this many of the heaviest stacks.
    pub top: Option<usize>,
}

pub(crate) struct StacksReply {
    /// One line for each stack, such as `forward;Linear;aten::mm 1200`.
    pub folded: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl StacksQuestion {
    pub fn ask(&self, analysis: &Analysis) -> Result<StacksReply> {
        if matches!(self.weight, StackWeight::Time | StackWeight::Flops) {
            analysis.view.require_work()?;
        }
        let mut weights = analysis::stacks(&analysis.view, self.weight, self.modules);
        if let Some(top) = self.top {
            let mut heaviest_first = Vec::from_iter(weights);
            heaviest_first.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
            weights = heaviest_first.into_iter().take(top).collect();
        }
        Ok(StacksReply {
            folded: views::ops::folded(&weights),
            diagnostics: analysis.diagnostics(Scope::ShownRank),
        })
    }
}
