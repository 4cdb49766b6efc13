//! One run, measured over the steps that are compared, with the values that the rules ask for.

use super::figures::RunFigures;
use super::gate::HIDING_OPERATORS;
use super::metrics::Metrics;
use super::parts::FamilyTimes;
use super::rank_steps::RankSteps;
use super::rows::DiffGroupBy;
use super::rule::{Rule, Subject};
use super::side::Side;
use crate::analysis::steps::mean_step::Workload;
use crate::error::Result;
use crate::run::Phase;
use crate::units::micros;

pub(super) const HIDDEN_PHASES: &str = "it has kernels without operators, such as those of a graph's replay, so their phases and \
    modules are unknown; compare by operator or by family";

/// The base run or the new run, ready for rules to be checked on it.
pub(super) struct ComparedRun<'a> {
    /// The rank whose operators are listed, or `None` for a saved summary.
    pub shown_rank: Option<RankSteps<'a>>,
    pub figures: RunFigures,
    pub metrics: Metrics,
    /// The time of each family on the mean rank, or `None` for a saved summary.
    pub family_times: Option<FamilyTimes>,
    /// The operators and phases that rules name, once for each rank that has them.
    subject_times: Vec<SubjectTime>,
}

/// The time per step of one operator or phase on one rank.
struct SubjectTime {
    subject: Subject,
    time_us: f64,
}

impl<'a> ComparedRun<'a> {
    /// Measures a run over its warm steps, or over an engine's iterations of one `workload`. Fails
    /// if a rank cannot be read again.
    pub fn new(side: Side<'a>, workload: Option<&Workload>, rules: &[Rule]) -> Result<Self> {
        let Side { figures, trace } = side;
        let mut metrics = figures.metrics(workload);
        let Some(mut trace) = trace else {
            return Ok(Self {
                shown_rank: None,
                figures,
                metrics,
                family_times: None,
                subject_times: Vec::new(),
            });
        };
        trace
            .steps
            .retain(|step| step.step >= figures.first_warm_step);
        if let Some(workload) = workload {
            trace.steps.retain(|step| workload.includes(step));
        }

        let shown_rank = RankSteps::new(trace.view, &trace.steps);
        let mut subject_times = measure_subjects(&shown_rank, rules);
        let mut family_times = FamilyTimes::default();
        add_family_times(&shown_rank, figures.ranks.len(), &mut family_times);
        for view in trace.other_ranks {
            let view = view?;
            let rank = RankSteps::new(&view, &trace.steps);
            add_family_times(&rank, figures.ranks.len(), &mut family_times);
            if !trace.is_one_rank_selected {
                subject_times.extend(measure_subjects(&rank, rules));
            }
        }

        metrics.each_step = trace.steps;
        Ok(Self {
            shown_rank: Some(shown_rank),
            figures,
            metrics,
            family_times: Some(family_times),
            subject_times,
        })
    }

    /// Whether the kernels of this run's backward pass seem to be forward ones, since it replays them
    /// from a graph or recorded no operators. Only the `other` run can show that there is such a pass.
    pub fn hides_phases(&self, other: &Self) -> bool {
        let has_backward = |run: &Self| {
            let phases = run.shown_rank.iter().flat_map(|rank| &rank.phases);
            phases
                .into_iter()
                .any(|row| &*row.phase == Phase::Backward && row.launches > 0.0)
        };
        self.figures.diagnostic(&HIDING_OPERATORS).is_some()
            && !has_backward(self)
            && has_backward(other)
    }

    /// Says why this run's work cannot be compared with the `other`'s in such groups, if it cannot.
    pub fn why_not_grouped(&self, by: DiffGroupBy, other: &Self) -> Option<&'static str> {
        let has_modules = self
            .shown_rank
            .as_ref()
            .is_some_and(|rank| rank.view.has_modules());
        match by {
            DiffGroupBy::Module if !has_modules => Some(
                "it does not say in which modules its operators ran; record with with_stack=True",
            ),
            DiffGroupBy::Module | DiffGroupBy::Phase if self.hides_phases(other) => {
                Some(HIDDEN_PHASES)
            }
            _ => None,
        }
    }

    /// The value of a rule's subject, or `None` if the run lacks it. An operator or a phase takes
    /// its time from the slowest rank, because the other ranks wait for that rank.
    pub fn value(&self, subject: &Subject) -> Option<f64> {
        match subject {
            Subject::Headline(metric) => self.metrics.get(*metric),
            Subject::Operator(_) | Subject::Phase(_) => self
                .subject_times
                .iter()
                .filter(|measured| measured.subject == *subject)
                .map(|measured| measured.time_us)
                .reduce(f64::max),
        }
    }
}

/// Adds one rank's share to the mean over `rank_count` ranks.
fn add_family_times(rank: &RankSteps, rank_count: usize, times: &mut FamilyTimes) {
    for (family, sums) in rank.sums_by_family() {
        times[family as usize] += rank.per_step(micros(sums.total().time)) / rank_count as f64;
    }
}

/// Times the operators and phases that the rules name, leaving out those that the rank lacks.
fn measure_subjects(rank: &RankSteps, rules: &[Rule]) -> Vec<SubjectTime> {
    let mut times = Vec::new();
    for rule in rules {
        let time_us = match &rule.subject {
            Subject::Headline(_) => continue,
            Subject::Operator(name) => rank.named_time_us(name),
            Subject::Phase(name) => rank.phase_time_us(name),
        };
        if let Some(time_us) = time_us {
            let subject = rule.subject.clone();
            times.push(SubjectTime { subject, time_us });
        }
    }
    times
}
