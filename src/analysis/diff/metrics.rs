//! The headline figures of a run, and whether they changed by more than noise.

use crate::analysis::StepRow;
use crate::trace::FastIndexMap;
use crate::vocabulary::vocabulary;
use serde::Serialize;
use std::hash::Hash;

vocabulary! {
    pub(crate) enum Metric {
        Span = "span",
        Busy = "busy",
        ExposedComm = "exposed_comm",
        Idle = "idle",
        Mfu = "mfu",
        TokensPerS = "tokens_per_s",
        PeakMemory = "peak_memory",
    }
}

vocabulary! {
    pub(crate) enum Change {
        Faster = "faster",
        Slower = "slower",
        Noise = "noise",
        Appeared = "appeared",
        Vanished = "vanished",
    }
}

/// A quantity over the steps of a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PerStep {
    pub mean: f64,
    /// How far steps lie from the mean of those like them.
    below: f64,
    above: f64,
}

impl PerStep {
    /// Each value comes with what its step has in common with those that it should equal.
    pub fn of<Key: Hash + Eq>(mean: f64, values: impl Iterator<Item = (Key, f64)>) -> Self {
        let mut alike: FastIndexMap<Key, Vec<f64>> = FastIndexMap::default();
        values.for_each(|(key, value)| alike.entry(key).or_default().push(value));
        let deviations = alike.values().flat_map(|values| {
            let own_mean = values.iter().sum::<f64>() / values.len() as f64;
            values.iter().map(move |value| value - own_mean)
        });
        Self {
            mean,
            below: -deviations.clone().fold(0.0, f64::min),
            above: deviations.fold(0.0, f64::max),
        }
    }

    /// A change is noise if it is under 1%, or if the runs' steps overlap and either spreads wider than it.
    pub fn change_to(self, new: Self) -> Change {
        let change = new.mean - self.mean;
        let overlaps = change <= self.above + new.below && -change <= self.below + new.above;
        let spread = (self.above + self.below).max(new.above + new.below);
        if change.abs() <= 0.01 * self.mean || (overlaps && change.abs() <= spread) {
            Change::Noise
        } else if change > 0.0 {
            Change::Slower
        } else {
            Change::Faster
        }
    }
}

/// The version of the headline figures' definitions. `diff/soundness.rs` says which figures each version changed.
pub(crate) const DEFINITIONS: u32 = 2;

/// Per step and, for a job, of its mean rank.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Metrics {
    pub path: String,
    pub device: Option<String>,
    pub steps: u64,
    pub span_us: Option<f64>,
    pub busy_us: Option<f64>,
    pub exposed_comm_us: Option<f64>,
    pub idle_us: Option<f64>,
    pub mfu: Option<f64>,
    pub tokens_per_s: Option<f64>,
    /// Only where the allocator's events were recorded.
    pub peak_memory_bytes: Option<u64>,
    /// Of the MFU.
    #[serde(skip)]
    pub is_lower_bound: bool,
    /// The data-parallel replicas whose tokens per second are summed.
    #[serde(skip)]
    pub replicas: Option<u64>,
    /// Empty for a saved summary.
    #[serde(skip)]
    pub each_step: Vec<StepRow>,
}

impl Metrics {
    pub fn get(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Span => self.span_us,
            Metric::Busy => self.busy_us,
            Metric::ExposedComm => self.exposed_comm_us,
            Metric::Idle => self.idle_us,
            Metric::Mfu => self.mfu,
            Metric::TokensPerS => self.tokens_per_s,
            Metric::PeakMemory => self.peak_memory_bytes.map(|bytes| bytes as f64),
        }
    }

    pub fn per_step(&self, metric: Metric) -> Option<PerStep> {
        // A step's tokens are one rank's, and the headline figure is the whole job's.
        let scale = if metric == Metric::TokensPerS {
            self.replicas? as f64
        } else {
            1.0
        };
        let steps = self.each_step.iter().zip(likenesses(&self.each_step));
        let values = steps.filter_map(|(step, like)| Some((like, metric.of_step(step)? * scale)));
        Some(PerStep::of(self.get(metric)?, values))
    }
}

/// For each step, a number that it shares with those of its rank, kind and amount of work.
pub(crate) fn likenesses(steps: &[StepRow]) -> Vec<usize> {
    let mut sizes: FastIndexMap<_, usize> = FastIndexMap::default();
    steps
        .iter()
        .for_each(|step| *sizes.entry((step.rank, step.kind.as_str())).or_default() += 1);
    let mut known: FastIndexMap<_, ()> = FastIndexMap::default();
    // Where routing makes each step a kind of its own, they are still each other's only measure.
    let kind = |step: &StepRow| {
        Some(step.kind.clone())
            .filter(|kind| sizes[&(step.rank, kind.as_str())] > 1 || steps.len() < 3)
    };
    let work = |step: &StepRow| {
        (
            step.tokens,
            step.matmul_flops.filter(|_| step.tokens.is_none()),
        )
    };
    steps
        .iter()
        .map(|step| known.insert_full((step.rank, kind(step), work(step)), ()).0)
        .collect()
}

impl Metric {
    fn of_step(self, step: &StepRow) -> Option<f64> {
        match self {
            Self::Span => Some(step.timeline.span_us),
            Self::Busy => Some(step.timeline.busy_us),
            Self::ExposedComm => Some(step.timeline.exposed_comm_us),
            Self::Idle => Some(step.timeline.idle_us),
            Self::Mfu => step.mfu,
            Self::TokensPerS => step.tokens_per_s,
            Self::PeakMemory => None,
        }
    }

    /// Its name in JSON.
    pub fn field(self) -> String {
        match self {
            Self::Mfu | Self::TokensPerS => self.name().to_owned(),
            Self::PeakMemory => format!("{}_bytes", self.name()),
            _ => format!("{}_us", self.name()),
        }
    }

    pub fn is_better_higher(self) -> bool {
        matches!(self, Self::Mfu | Self::TokensPerS)
    }
}
