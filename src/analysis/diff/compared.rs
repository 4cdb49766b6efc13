//! One run, measured over the steps that are compared, with the values that the rules ask for.

use super::figures::RunFigures;
use super::gate::HIDING_OPERATORS;
use super::metrics::Metrics;
use super::parts::FamilyTimes;
use super::rank_steps::{RankSteps, mean_phases_in, steps_of_rank};
use super::rows::DiffGroupBy;
use super::rule::{Rule, Subject};
use super::side::{OtherRank, Side};
use crate::analysis::steps::mean_step::Workload;
use crate::analysis::steps::work_times::WorkTimes;
use crate::analysis::{PhaseRow, StepRow};
use crate::error::Result;
use crate::link::StepId;
use crate::names::NamePattern;
use crate::run::Phase;
use crate::units::micros;
use rustc_hash::FxHashSet;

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
        let mut family_times = FamilyTimes::default();
        let shown = MeasuredRank {
            steps: shown_rank.steps.keys().copied().collect(),
            phases: shown_rank.phases.clone(),
            work_times: WorkTimes::of(trace.view, &Rule::timed_names(rules)),
        };
        shown.add_family_times(figures.ranks.len(), &mut family_times);
        let mut subject_times = shown.subject_times(rules);
        for other in trace.other_ranks {
            let rank = MeasuredRank::of(other?, &trace.steps);
            rank.add_family_times(figures.ranks.len(), &mut family_times);
            if !trace.is_one_rank_selected {
                subject_times.extend(rank.subject_times(rules));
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

/// One rank's times in the steps that are compared. Unlike [`RankSteps`], it needs no events, so every
/// rank of a job can be measured in this way.
struct MeasuredRank {
    steps: FxHashSet<StepId>,
    /// The mean of each phase and named range over those steps.
    phases: Vec<PhaseRow>,
    work_times: WorkTimes,
}

impl MeasuredRank {
    /// `job_steps` are the compared steps of all ranks.
    fn of(rank: OtherRank, job_steps: &[StepRow]) -> Self {
        let steps = steps_of_rank(job_steps, rank.number);
        Self {
            steps: steps.iter().map(|row| row.id).collect(),
            phases: mean_phases_in(steps, rank.phases.to_vec()),
            work_times: rank.work_times,
        }
    }

    fn per_step_us(&self, time: i64) -> f64 {
        micros(time) / self.steps.len().max(1) as f64
    }

    /// Adds this rank's share to the mean over `rank_count` ranks.
    fn add_family_times(&self, rank_count: usize, means_us: &mut FamilyTimes) {
        let times = self
            .work_times
            .of_families(|step| self.steps.contains(&step));
        for (mean_us, time) in means_us.iter_mut().zip(times) {
            *mean_us += self.per_step_us(time) / rank_count as f64;
        }
    }

    /// Times the operators and phases that the rules name, leaving out those that the rank lacks.
    fn subject_times(&self, rules: &[Rule]) -> Vec<SubjectTime> {
        let mut times = Vec::new();
        for rule in rules {
            let time_us = match &rule.subject {
                Subject::Headline(_) => continue,
                Subject::Operator(name) => self.named_time_us(name),
                Subject::Phase(name) => self.phase_time_us(name),
            };
            if let Some(time_us) = time_us {
                let subject = rule.subject.clone();
                times.push(SubjectTime { subject, time_us });
            }
        }
        times
    }

    /// The time per step, on the busiest device, of the work that has this name.
    fn named_time_us(&self, name: &str) -> Option<f64> {
        let time = self
            .work_times
            .of_name(name, |step| self.steps.contains(&step))?;
        Some(self.per_step_us(time))
    }

    /// The time per step of a phase or named range: the longer of its CPU time and its computing
    /// time. A pattern that matches several gives their sum.
    fn phase_time_us(&self, name: &str) -> Option<f64> {
        let pattern = NamePattern::new(name);
        let rows = self.phases.iter().filter(|row| pattern.is(&row.phase));
        rows.map(|row| row.host_us.max(row.time_us))
            .reduce(|a, b| a + b)
    }
}
