//! The steps of one side that are compared, and the values that rules ask for.

use super::gate::{Rule, Subject};
use super::{Side, Workload, operators};
use crate::analysis::StepRow;
use crate::analysis::metrics::{Metrics, likenesses};
use crate::analysis::phases::{PhaseRow, mean_phases, phases};
use crate::error::Result;
use crate::link::StepId;
use crate::run::View;
use crate::trace::FastIndexMap;
use rustc_hash::FxHashSet;

pub(super) struct Compared<'a> {
    /// `None` for a saved summary.
    pub rank: Option<RankSteps<'a>>,
    pub metrics: Metrics,
    /// Of the operators and phases that rules name, on each rank that has them.
    parts: Vec<(Subject, f64)>,
}

pub(super) struct RankSteps<'a> {
    pub view: &'a View,
    /// Each with a number that it shares with those like it.
    pub steps: FastIndexMap<StepId, usize>,
    pub phases: Vec<PhaseRow>,
}

impl<'a> RankSteps<'a> {
    /// `rows` are of all ranks, in their order.
    fn new(view: &'a View, rows: &[StepRow]) -> Self {
        let rank = view.trace.metadata.rank;
        let own = &rows[rows.partition_point(|row| row.rank < rank)..rows.partition_point(|row| row.rank <= rank)];
        let numbers: FxHashSet<_> = own.iter().map(|row| row.step).collect();
        let mut by_step = phases(view);
        by_step.retain(|row| numbers.contains(&row.step));
        let steps = own.iter().map(|row| row.id).zip(likenesses(own)).collect();
        Self { view, steps, phases: mean_phases(&by_step, own.len()) }
    }

    fn parts(&self, rules: &[Rule]) -> Vec<(Subject, f64)> {
        let value = |subject: &Subject| match subject {
            Subject::Headline(_) => None,
            Subject::Operator(name) => operators::time_of(self, name),
            Subject::Phase(name) => {
                let row = self.phases.iter().find(|row| row.phase.eq_ignore_ascii_case(name))?;
                Some(row.host_us.max(row.time_us))
            }
        };
        rules.iter().filter_map(|rule| Some((rule.subject.clone(), value(&rule.subject)?))).collect()
    }
}

impl<'a> Compared<'a> {
    pub fn new(side: Side<'a>, workload: Option<&Workload>, is_against_old: bool, rules: &[Rule]) -> Result<Self> {
        let (view, mut rows, peak_memory_bytes, other_ranks) = match side {
            Side::Trace { view, steps, peak_memory_bytes, other_ranks } => {
                (view, steps, peak_memory_bytes, other_ranks)
            }
            Side::Saved(metrics) => return Ok(Self { rank: None, metrics: metrics.clone(), parts: Vec::new() }),
        };
        rows.retain(|row| {
            workload.is_none_or(|(kind, tokens)| row.kind == *kind && tokens.is_none_or(|_| row.tokens == *tokens))
        });
        let rank = RankSteps::new(view, &rows);
        let mut parts = rank.parts(rules);
        if rules.iter().any(Rule::is_about_a_part) {
            for other in other_ranks {
                parts.extend(RankSteps::new(&other?, &rows).parts(rules));
            }
        }
        rows.retain(|row| !is_against_old || row.rank == view.trace.metadata.rank);
        let metrics = Metrics { peak_memory_bytes, ..Metrics::of(view, rows) };
        let metrics = if is_against_old { metrics.by_old_definitions(view) } else { metrics };
        Ok(Self { rank: Some(rank), metrics, parts })
    }

    /// An operator's or a phase's is the slowest rank's, since the others wait for that.
    pub fn value(&self, subject: &Subject) -> Option<f64> {
        match subject {
            Subject::Headline(metric) => self.metrics.get(*metric),
            _ => self.parts.iter().filter(|(own, _)| own == subject).map(|&(_, value)| value).reduce(f64::max),
        }
    }
}
