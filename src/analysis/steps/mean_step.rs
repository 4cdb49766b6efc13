//! A rank's mean step. Every headline figure is made from these, whether of a trace or of a saved summary.
//!
//! An engine's iterations differ too much for one mean to be compared, so its summary also keeps a mean for each kind
//! and size of iteration.

use crate::analysis::{StepAverage, StepRow};
use crate::units::ratio;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The headline figures of a [`StepAverage`]. A saved summary may lack any of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MeanStep {
    pub steps: u64,
    pub span_us: Option<f64>,
    pub busy_us: Option<f64>,
    pub exposed_comm_us: Option<f64>,
    pub idle_us: Option<f64>,
    pub mfu: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub is_lower_bound: bool,
}

impl From<&StepAverage> for MeanStep {
    fn from(average: &StepAverage) -> Self {
        Self {
            steps: average.steps as u64,
            span_us: Some(average.timeline.span_us),
            busy_us: Some(average.timeline.busy_us),
            exposed_comm_us: Some(average.timeline.exposed_comm_us),
            idle_us: Some(average.timeline.idle_us),
            mfu: average.mfu,
            tokens_per_s: average.tokens_per_s,
            is_lower_bound: average.is_lower_bound,
        }
    }
}

impl MeanStep {
    /// The one definition of a job's figures: each is the mean over the ranks, which count equally however many steps
    /// they recorded. `None` stands for a rank without steps, and leaves every figure unknown. Only tokens per second
    /// are those of all the job's data-parallel `replicas` together.
    pub fn of_job(ranks: &[Option<Self>], replicas: Option<u64>) -> Self {
        let known = ranks.iter().flatten();
        Self {
            steps: known.clone().map(|rank| rank.steps).max().unwrap_or(0),
            span_us: mean_over_ranks(ranks, |rank| rank.span_us),
            busy_us: mean_over_ranks(ranks, |rank| rank.busy_us),
            exposed_comm_us: mean_over_ranks(ranks, |rank| rank.exposed_comm_us),
            idle_us: mean_over_ranks(ranks, |rank| rank.idle_us),
            mfu: mean_over_ranks(ranks, |rank| rank.mfu),
            tokens_per_s: tokens_per_s_of_job(ranks, replicas),
            is_lower_bound: known.clone().any(|rank| rank.is_lower_bound),
        }
    }
}

/// Ranks without tokens are passed over, since only the first stage of a pipeline is given any.
fn tokens_per_s_of_job(ranks: &[Option<MeanStep>], replicas: Option<u64>) -> Option<f64> {
    let mut counted = ranks.to_vec();
    counted.retain(|rank| rank.as_ref().is_none_or(|rank| rank.tokens_per_s.is_some()));
    Some(mean_over_ranks(&counted, |rank| rank.tokens_per_s)? * replicas? as f64)
}

/// It is unknown if any rank's figure is, since the rank that is left out could be the slow one.
fn mean_over_ranks(
    ranks: &[Option<MeanStep>],
    figure: fn(&MeanStep) -> Option<f64>,
) -> Option<f64> {
    let mut sum = 0.0;
    for rank in ranks {
        let rank = rank.as_ref()?;
        let value = figure(rank)?;
        // Only an edited summary holds a negative figure, or a mean of no steps.
        if value < 0.0 || rank.steps == 0 {
            return None;
        }
        sum += value;
    }
    ratio(sum, ranks.len() as f64).filter(|mean| mean.is_finite())
}

/// An engine's iterations of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub kind: String,
    /// `None` stands for any number of tokens.
    pub tokens: Option<u64>,
}

impl Workload {
    pub fn includes(&self, step: &StepRow) -> bool {
        step.requests.is_some()
            && step.kind == self.kind
            && (self.tokens.is_none() || step.tokens == self.tokens)
    }
}

/// The mean of the iterations of one workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WorkloadMean {
    pub workload: Workload,
    pub per_step: MeanStep,
}

/// One for each kind of iteration, and one for each size of each kind. `steps` are those of one GPU.
pub(crate) fn workload_means<'a>(steps: impl Iterator<Item = &'a StepRow>) -> Vec<WorkloadMean> {
    let mut by_workload: BTreeMap<Workload, Vec<&StepRow>> = BTreeMap::new();
    for step in steps.filter(|step| step.requests.is_some()) {
        by_workload
            .entry(Workload {
                kind: step.kind.clone(),
                tokens: None,
            })
            .or_default()
            .push(step);
        if step.tokens.is_some() {
            by_workload
                .entry(Workload {
                    kind: step.kind.clone(),
                    tokens: step.tokens,
                })
                .or_default()
                .push(step);
        }
    }
    let mut means = Vec::new();
    for (workload, steps) in by_workload {
        if let Some(average) = StepAverage::of(&steps) {
            means.push(WorkloadMean {
                workload,
                per_step: MeanStep::from(&average),
            });
        }
    }
    means
}
