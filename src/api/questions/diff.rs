//! `diff`: what got faster and slower between two runs, and which rules that trips.

use super::arguments::{from_json, parse_each, parsed_list};
use crate::analysis;
use crate::analysis::diff::{Diff, DiffRow, Rule, RunFigures, Side, TraceSide};
use crate::api::reply::{Audience, Reply};
use crate::api::{Analysis, Answer, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::run::View;
use serde::{Deserialize, Serialize};

/// By default people see this many of the largest changes, and programs get them all.
const DEFAULT_SHOWN_ROWS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DiffQuestion {
    /// The rules to check, such as `busy>+5%`.
    #[serde(deserialize_with = "parsed_list")]
    pub fail_if: Vec<Rule>,
    /// Keeps this many of the largest changes.
    pub top: Option<usize>,
}

pub(crate) struct DiffReply {
    pub diff: Diff,
    shown_rows: usize,
}

impl DiffQuestion {
    /// The whole comparison, which is what its HTML page shows.
    pub fn compare(&self, base: Side, new: Side) -> Result<Diff> {
        Diff::of(base, new, &self.fail_if)
    }

    /// Cuts a whole comparison down to what was asked for.
    pub fn reply(&self, mut diff: Diff, audience: Audience) -> DiffReply {
        // The document cuts the rows itself, because it says how many it leaves out.
        if audience == Audience::Programs
            && let Some(top) = self.top
        {
            diff.rows.truncate(top);
        }
        DiffReply {
            diff,
            shown_rows: self.top.unwrap_or(DEFAULT_SHOWN_ROWS),
        }
    }

    fn answer(&self, base: &Analysis, new: &Analysis) -> Result<Answer> {
        let diff = base.ask(|_| self.compare(base.side(), new.side()))?;
        let reply = self.reply(diff, Audience::Programs);
        Ok(Answer::of(reply, base.options.pool.size()))
    }
}

impl Reply for DiffReply {
    type Row = DiffRow;

    fn rows(&self) -> &[DiffRow] {
        &self.diff.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diff.diagnostics
    }

    fn document(&self) -> Document {
        views::diff::document(&self.diff, self.shown_rows)
    }

    fn json(&self) -> impl Serialize {
        &self.diff
    }
}

impl Analysis {
    /// What changed from this run to the `new` one. The JSON says which `rules`, such as
    /// `busy>+5%`, trip. With rules, it fails if a run is too damaged, or lacks too much, for them
    /// to be checked.
    pub fn diff(&self, new: &Self, rules: &[String]) -> Result<Answer> {
        let question = DiffQuestion {
            fail_if: parse_each(rules)?,
            ..DiffQuestion::default()
        };
        question.answer(self, new)
    }

    /// The way in for Python. `options` is a JSON object with fields of the question's struct.
    #[doc(hidden)]
    pub fn diff_with_options(&self, new: &Self, options: &str) -> Result<Answer> {
        from_json::<DiffQuestion>(options)?.answer(self, new)
    }

    /// This run as one side of a comparison.
    pub(super) fn side(&self) -> Side<'_> {
        let view = &self.view;
        let job = self.ranks.as_deref();
        let steps = match job {
            Some(job) => job.steps_on_busiest_device(),
            None => analysis::steps_on_busiest_device(view, self.shown_rank_steps().to_vec()),
        };
        let mut diagnostics = self.diagnostics(Scope::ShownRank);
        if let Some(note) = self.tokens_note() {
            diagnostics.push(note);
        }
        Side {
            figures: RunFigures::of_trace(self.folder_or_file(), view, job, &steps, diagnostics),
            trace: Some(TraceSide {
                view,
                steps,
                other_ranks: Box::new(self.other_ranks()),
            }),
        }
    }

    /// The ranks beside the shown one, to which rules on operators and phases apply too. There are
    /// none if the selection names a rank. Each is loaded only when the iterator reaches it.
    fn other_ranks(&self) -> impl Iterator<Item = Result<View>> {
        let mut indices = Vec::new();
        if let Some(job) = self.whole_job() {
            let shown = job.index_of(&self.view);
            indices.extend((0..job.results.len()).filter(|&index| index != shown));
        }
        indices.into_iter().map(|index| Ok(self.rank_at(index)?.1))
    }
}
