//! The steps of one side that are compared, and the values that rules ask for.

use super::gate::{Rule, Subject};
use super::{RunFigures, Side, operators};
use crate::analysis::StepRow;
use crate::analysis::diff::metrics::{Metrics, likenesses};
use crate::analysis::steps::mean_step::Workload;
use crate::analysis::steps::phases::{PhaseRow, mean_phases, phases};
use crate::error::Result;
use crate::link::StepId;
use crate::run::View;
use crate::trace::FastIndexMap;
use rustc_hash::FxHashSet;

pub(super) struct Compared<'a> {
    /// `None` for a saved summary.
    pub rank: Option<RankSteps<'a>>,
    pub figures: RunFigures,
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
        let own = &rows[rows.partition_point(|row| row.rank < rank)
            ..rows.partition_point(|row| row.rank <= rank)];
        let numbers: FxHashSet<_> = own.iter().map(|row| row.step).collect();
        let mut by_step = phases(view);
        by_step.retain(|row| numbers.contains(&row.step));
        let steps = own.iter().map(|row| row.id).zip(likenesses(own)).collect();
        Self {
            view,
            steps,
            phases: mean_phases(&by_step, own.len()),
        }
    }

    fn parts(&self, rules: &[Rule]) -> Vec<(Subject, f64)> {
        let value = |subject: &Subject| match subject {
            Subject::Headline(_) => None,
            Subject::Operator(name) => operators::time_of(self, name),
            Subject::Phase(name) => {
                let row = self
                    .phases
                    .iter()
                    .find(|row| row.phase.eq_ignore_ascii_case(name))?;
                Some(row.host_us.max(row.time_us))
            }
        };
        rules
            .iter()
            .filter_map(|rule| Some((rule.subject.clone(), value(&rule.subject)?)))
            .collect()
    }
}

impl<'a> Compared<'a> {
    pub fn new(side: Side<'a>, workload: Option<&Workload>, rules: &[Rule]) -> Result<Self> {
        let Side { figures, trace } = side;
        let mut metrics = figures.metrics(workload);
        let Some(mut trace) = trace else {
            return Ok(Self {
                rank: None,
                figures,
                metrics,
                parts: Vec::new(),
            });
        };
        if let Some(workload) = workload {
            trace.steps.retain(|step| workload.includes(step));
        }
        let rank = RankSteps::new(trace.view, &trace.steps);
        let mut parts = rank.parts(rules);
        if rules.iter().any(Rule::is_about_a_part) {
            for other in trace.other_ranks {
                parts.extend(RankSteps::new(&other?, &trace.steps).parts(rules));
            }
        }
        metrics.each_step = trace.steps;
        Ok(Self {
            rank: Some(rank),
            figures,
            metrics,
            parts,
        })
    }

    /// An operator's or a phase's is the slowest rank's, since the others wait for that.
    pub fn value(&self, subject: &Subject) -> Option<f64> {
        match subject {
            Subject::Headline(metric) => self.metrics.get(*metric),
            _ => self
                .parts
                .iter()
                .filter(|(own, _)| own == subject)
                .map(|&(_, value)| value)
                .reduce(f64::max),
        }
    }
}
