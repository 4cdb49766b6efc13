//! `diff`: what got faster and slower between two runs, and which rules that trips.

use super::arguments::{choice, parse_each, parsed_list};
use crate::analysis::diff::{
    Diff, DiffGroupBy, DiffRow, OtherRank, Rule, RunFigures, Side, TraceSide,
};
use crate::analysis::job::Ranks;
use crate::analysis::steps::work_times::WorkTimes;
use crate::analysis::{self, StepRow};
use crate::api::cut::Cut;
use crate::api::reply::Reply;
use crate::api::run_names::run_names;
use crate::api::{Analysis, Answer, Options, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::{Deserialize, Serialize};

/// By default people see this many of the largest changes, and programs get them all.
const DEFAULT_SHOWN_ROWS: usize = 20;

/// A job keeps a time for each name, rank and step. With more rules on names than this, it takes
/// less memory to read the ranks again.
const MAX_RULES_TIMED_WHILE_READING: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DiffQuestion {
    /// The rules to check, such as `busy>+5%`.
    #[serde(deserialize_with = "parsed_list")]
    pub fail_if: Vec<Rule>,
    #[serde(deserialize_with = "choice")]
    pub by: DiffGroupBy,
    /// A name for each of the two runs, or none.
    pub name: Vec<String>,
}

pub(crate) struct DiffReply {
    pub diff: Diff,
    top: Option<usize>,
}

impl DiffQuestion {
    /// Options with which a job is read only once for this comparison.
    pub fn options_to_open_with(&self, options: &Options) -> Options {
        let mut options = options.clone();
        let names = Rule::timed_names(&self.fail_if);
        if names.len() <= MAX_RULES_TIMED_WHILE_READING {
            options.timed_names = names;
        }
        options
    }

    /// The whole comparison, which is what its HTML page shows.
    pub fn compare(&self, mut base: Side, mut new: Side) -> Result<Diff> {
        let runs = [&base.figures, &new.figures].map(|run| (&*run.name, &*run.input));
        let names = run_names(&self.name, &runs)?;
        for (run, name) in [&mut base.figures, &mut new.figures].into_iter().zip(names) {
            run.name = name;
        }
        Diff::of(base, new, &self.fail_if, self.by)
    }
}

impl DiffReply {
    /// Keeps the `top` largest changes of a whole comparison.
    pub fn new(diff: Diff, top: Option<usize>) -> Cut<Self> {
        Cut {
            reply: Self { diff, top },
            top,
        }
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
        views::diff::document(&self.diff, self.top.unwrap_or(DEFAULT_SHOWN_ROWS))
    }

    /// The document cuts its own rows, and its headline figures stay whole.
    fn document_cut_to(&self, _: usize) -> Document {
        self.document()
    }

    fn markdown(&self) -> Option<Document> {
        Some(views::diff_comment::comment(&self.diff, self.top))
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
        let diff = self.ask(|_| {
            question.compare(self.side(&question.fail_if)?, new.side(&question.fail_if)?)
        })?;
        Ok(Answer::of(
            DiffReply::new(diff, None),
            self.options.pool.size(),
        ))
    }

    /// This run as one side of a comparison that checks these `rules`.
    pub(in crate::api) fn side(&self, rules: &[Rule]) -> Result<Side<'_>> {
        let view = &self.view;
        view.require_work()?;
        let job = self.ranks.as_deref();
        // A comparison keeps the steps itself, so they are not put in the cache as well.
        let steps = match job {
            Some(job) => job.steps_on_busiest_device(),
            None => analysis::steps_on_busiest_device(view, self.ask(analysis::steps)),
        };
        let mut diagnostics = self.diagnostics(Scope::ShownRank);
        if let Some(note) = self.tokens_note() {
            diagnostics.push(note);
        }
        Ok(Side {
            figures: RunFigures::of_trace(
                self.name_of_input(),
                self.folder_or_file(),
                view,
                job,
                &steps,
                diagnostics,
            ),
            trace: Some(TraceSide {
                view,
                steps,
                is_one_rank_selected: self.whole_job().is_none(),
                other_ranks: match job {
                    Some(job) => Box::new(self.other_ranks(job, Rule::timed_names(rules))),
                    None => Box::new(std::iter::empty()),
                },
            }),
        })
    }

    /// The steps of each rank's busiest device, in the order of the ranks.
    pub(super) fn steps_on_busiest_devices(&self) -> Vec<StepRow> {
        match &self.ranks {
            Some(job) => job.steps_on_busiest_device(),
            None => analysis::steps_on_busiest_device(&self.view, self.shown_rank_steps().to_vec()),
        }
    }

    /// The ranks beside the shown one, with the times of these `names`.
    fn other_ranks<'a>(
        &'a self,
        job: &'a Ranks,
        names: Vec<String>,
    ) -> impl Iterator<Item = Result<OtherRank<'a>>> {
        let shown = job.index_of(&self.view);
        let indices: Vec<usize> = (0..job.results.len())
            .filter(|&index| index != shown)
            .collect();
        self.map_ranks(&indices, move |index| self.other_rank(job, index, &names))
    }

    /// The rank at `index` in the job's list. If it was read without timing the `names`, its events
    /// are needed again.
    fn other_rank<'a>(
        &self,
        job: &'a Ranks,
        index: usize,
        names: &[String],
    ) -> Result<OtherRank<'a>> {
        let results = &job.results[index];
        let work_times = if results.work_times.has_timed(names) {
            results.work_times.clone()
        } else {
            let (_, view) = self.rank_at(index)?;
            WorkTimes::of(&view, names)
        };
        Ok(OtherRank {
            number: results.summary.rank,
            phases: &results.phases,
            work_times,
        })
    }
}
