//! One run, measured over the steps that are compared, with the values that the rules ask for.

use super::figures::RunFigures;
use super::metrics::Metrics;
use super::operators;
use super::rank_steps::RankSteps;
use super::rule::{Rule, Subject};
use super::side::Side;
use crate::analysis::steps::mean_step::Workload;
use crate::error::Result;

/// The base run or the new run, ready for rules to be checked on it.
pub(super) struct ComparedRun<'a> {
    /// The rank whose operators are listed, or `None` for a saved summary.
    pub shown_rank: Option<RankSteps<'a>>,
    pub figures: RunFigures,
    pub metrics: Metrics,
    /// The operators and phases that rules name, once for each rank that has them.
    subject_times: Vec<SubjectTime>,
}

/// The time per step of one operator or phase on one rank.
struct SubjectTime {
    subject: Subject,
    time_us: f64,
}

impl<'a> ComparedRun<'a> {
    /// Measures a run over all its steps, or over an engine's iterations of one `workload`. Fails
    /// if a rule needs a rank that cannot be read again.
    pub fn new(side: Side<'a>, workload: Option<&Workload>, rules: &[Rule]) -> Result<Self> {
        let Side { figures, trace } = side;
        let mut metrics = figures.metrics(workload);
        let Some(mut trace) = trace else {
            return Ok(Self {
                shown_rank: None,
                figures,
                metrics,
                subject_times: Vec::new(),
            });
        };
        if let Some(workload) = workload {
            trace.steps.retain(|step| workload.includes(step));
        }

        let shown_rank = RankSteps::new(trace.view, &trace.steps);
        let mut subject_times = measure_subjects(&shown_rank, rules);
        // The headline figures already cover every rank, so they need no rank to be read again.
        if rules.iter().any(Rule::is_about_operator_or_phase) {
            for view in trace.other_ranks {
                let view = view?;
                let rank = RankSteps::new(&view, &trace.steps);
                subject_times.extend(measure_subjects(&rank, rules));
            }
        }

        metrics.each_step = trace.steps;
        Ok(Self {
            shown_rank: Some(shown_rank),
            figures,
            metrics,
            subject_times,
        })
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

/// Times the operators and phases that the rules name, leaving out those that the rank lacks.
fn measure_subjects(rank: &RankSteps, rules: &[Rule]) -> Vec<SubjectTime> {
    let mut times = Vec::new();
    for rule in rules {
        let time_us = match &rule.subject {
            Subject::Headline(_) => continue,
            Subject::Operator(name) => operators::time_per_step_us(rank, name),
            Subject::Phase(name) => rank.phase_time_us(name),
        };
        if let Some(time_us) = time_us {
            let subject = rule.subject.clone();
            times.push(SubjectTime { subject, time_us });
        }
    }
    times
}
