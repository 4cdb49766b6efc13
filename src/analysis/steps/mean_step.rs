//! A rank's mean step, from which every headline figure is made, whether of a trace or of a saved
//! summary.
//!
//! A job's figures are the means over its ranks, except that tokens per second add up over the
//! data-parallel replicas. Two replicas with steps of 100 ms and 120 ms, at 1,200 and 1,000 tokens
//! per second, make a job with a step of 110 ms at 2,200 tokens per second.
//!
//! A serving engine's iterations differ too much for one mean to be compared, so its summary also
//! keeps a mean for each [`Workload`], that is, for each kind and size of iteration.

use super::average::StepAverage;
use super::rows::StepRow;
use crate::units::ratio;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The headline figures of a [`StepAverage`], under the same names. A saved summary may lack any
/// of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MeanStep {
    pub steps: u64,
    pub span_us: Option<f64>,
    pub busy_us: Option<f64>,
    pub exposed_comm_us: Option<f64>,
    pub exposed_transfer_us: Option<f64>,
    pub idle_us: Option<f64>,
    pub mfu: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub is_lower_bound: bool,
    pub is_upper_bound: bool,
}

impl From<&StepAverage> for MeanStep {
    fn from(average: &StepAverage) -> Self {
        Self {
            steps: average.steps as u64,
            span_us: Some(average.timeline.span_us),
            busy_us: Some(average.timeline.busy_us),
            exposed_comm_us: Some(average.timeline.exposed_comm_us),
            exposed_transfer_us: Some(average.timeline.exposed_transfer_us),
            idle_us: Some(average.timeline.idle_us),
            mfu: average.mfu,
            tokens_per_s: average.tokens_per_s,
            is_lower_bound: average.is_lower_bound,
            is_upper_bound: average.is_upper_bound,
        }
    }
}

impl MeanStep {
    /// Combines the ranks' mean steps into the job's. This is the one definition of a job's
    /// figures.
    ///
    /// Each figure is the mean over the ranks, which count equally however many steps they
    /// recorded. Only tokens per second are those of all the job's data-parallel `replicas`
    /// together. `None` in `ranks` stands for a rank without steps, and leaves every figure
    /// unknown.
    pub fn of_job(ranks: &[Option<Self>], replicas: Option<u64>) -> Self {
        let most_steps = ranks.iter().flatten().map(|rank| rank.steps).max();
        Self {
            steps: most_steps.unwrap_or(0),
            span_us: mean_over_ranks(ranks, |rank| rank.span_us),
            busy_us: mean_over_ranks(ranks, |rank| rank.busy_us),
            exposed_comm_us: mean_over_ranks(ranks, |rank| rank.exposed_comm_us),
            exposed_transfer_us: mean_over_ranks(ranks, |rank| rank.exposed_transfer_us),
            idle_us: mean_over_ranks(ranks, |rank| rank.idle_us),
            mfu: mean_over_ranks(ranks, |rank| rank.mfu),
            tokens_per_s: tokens_per_s_of_job(ranks, replicas),
            is_lower_bound: ranks.iter().flatten().any(|rank| rank.is_lower_bound),
            is_upper_bound: ranks.iter().flatten().any(|rank| rank.is_upper_bound),
        }
    }
}

/// Returns the mean rank's tokens per second, times the number of replicas.
fn tokens_per_s_of_job(ranks: &[Option<MeanStep>], replicas: Option<u64>) -> Option<f64> {
    // Only the first stage of a pipeline is given any tokens, so ranks without tokens are passed
    // over. A rank without steps stays in the list, and makes the mean unknown.
    let mut counted_ranks = ranks.to_vec();
    counted_ranks.retain(|rank| match rank {
        Some(rank) => rank.tokens_per_s.is_some(),
        None => true,
    });
    let rate_of_one_replica = mean_over_ranks(&counted_ranks, |rank| rank.tokens_per_s)?;
    Some(rate_of_one_replica * replicas? as f64)
}

/// Returns the mean of one figure. The mean is unknown if any rank's figure is, since the rank that
/// would be left out could be the slow one.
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

/// A class of a serving engine's iterations that can be compared, such as decodes of 32 tokens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Workload {
    /// The kind of iteration, as in [`StepRow::kind`].
    pub kind: String,
    /// The tokens in each iteration. `None` stands for any number of tokens.
    pub tokens: Option<u64>,
}

impl Workload {
    /// Whether `step` is an engine's iteration of this kind and size.
    pub fn includes(&self, step: &StepRow) -> bool {
        step.engine_kind() == Some(&self.kind)
            && (self.tokens.is_none() || step.tokens == self.tokens)
    }
}

/// The mean of the iterations of one workload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WorkloadMean {
    pub workload: Workload,
    pub per_step: MeanStep,
}

/// Returns a mean for each kind of iteration, and one for each size of each kind. The `steps` must
/// be those of one GPU.
pub(crate) fn workload_means<'a>(steps: impl Iterator<Item = &'a StepRow>) -> Vec<WorkloadMean> {
    let mut steps_by_workload: BTreeMap<Workload, Vec<&StepRow>> = BTreeMap::new();
    // Only an engine's iterations have requests.
    for step in steps.filter(|step| step.engine_kind().is_some()) {
        let any_size = Workload {
            kind: step.kind.clone(),
            tokens: None,
        };
        steps_by_workload.entry(any_size).or_default().push(step);
        if step.tokens.is_some() {
            let exact_size = Workload {
                kind: step.kind.clone(),
                tokens: step.tokens,
            };
            steps_by_workload.entry(exact_size).or_default().push(step);
        }
    }

    let mut means = Vec::new();
    for (workload, steps) in steps_by_workload {
        if let Some(average) = StepAverage::of(&steps) {
            means.push(WorkloadMean {
                workload,
                per_step: MeanStep::from(&average),
            });
        }
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(span_us: f64, tokens_per_s: Option<f64>) -> Option<MeanStep> {
        Some(MeanStep {
            steps: 3,
            span_us: Some(span_us),
            tokens_per_s,
            ..MeanStep::default()
        })
    }

    #[test]
    fn spans_are_averaged_and_the_tokens_of_replicas_add_up() {
        let ranks = [rank(100.0, Some(1200.0)), rank(120.0, Some(1000.0))];
        let job = MeanStep::of_job(&ranks, Some(2));
        assert_eq!(job.span_us, Some(110.0));
        assert_eq!(job.tokens_per_s, Some(2200.0));
    }

    #[test]
    fn a_later_pipeline_stage_does_not_lower_the_tokens() {
        let ranks = [rank(100.0, Some(1200.0)), rank(100.0, None)];
        assert_eq!(MeanStep::of_job(&ranks, Some(1)).tokens_per_s, Some(1200.0));
    }

    #[test]
    fn a_rank_without_steps_leaves_the_figures_unknown() {
        let job = MeanStep::of_job(&[rank(100.0, Some(1200.0)), None], Some(2));
        assert_eq!(job.span_us, None);
        assert_eq!(job.tokens_per_s, None);
    }
}
