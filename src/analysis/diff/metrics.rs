//! The headline figures of a run, such as its step time and MFU, on which rules can be set.

pub(crate) use super::noise::Change;

use super::noise::{PerStep, peer_groups};
use crate::analysis::StepRow;
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    /// A headline figure, by the name that rules use for it.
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

/// The version of the headline figures' definitions, which a saved summary records.
/// `diff/soundness.rs` says which figures each version changed.
pub(crate) const DEFINITIONS: u32 = 3;

/// A run's headline figures. They are per step and, for a job, those of its mean rank.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Metrics {
    /// What the run is called in titles and tables.
    pub name: String,
    /// The file or folder that the user named.
    pub input: String,
    /// The file of the rank that is shown, or the saved summary.
    pub path: String,
    /// How many ranks were read.
    pub ranks: usize,
    /// The steps before this one are left out. It is `None` if all steps are compared.
    pub first_warm_step: Option<u64>,
    pub device: Option<String>,
    /// How many steps are compared.
    pub steps: u64,
    pub span_us: Option<f64>,
    pub busy_us: Option<f64>,
    pub exposed_comm_us: Option<f64>,
    pub exposed_transfer_us: Option<f64>,
    pub idle_us: Option<f64>,
    pub mfu: Option<f64>,
    pub tokens_per_s: Option<f64>,
    /// The peak memory, which is known only if the allocator's events were recorded.
    pub peak_memory_bytes: Option<u64>,
    /// Whether the true MFU may be higher than `mfu`.
    #[serde(skip)]
    pub is_lower_bound: bool,
    /// Whether the true MFU may be lower than `mfu`.
    #[serde(skip)]
    pub is_upper_bound: bool,
    /// How many data-parallel replicas `tokens_per_s` is summed over.
    #[serde(skip)]
    pub replicas: Option<u64>,
    /// The compared steps of every rank. A saved summary has none.
    #[serde(skip)]
    pub each_step: Vec<StepRow>,
}

impl Metrics {
    /// The value of a figure in the unit of its JSON field, or `None` if it is unknown.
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

    /// The value of a figure, together with its spread over the single steps.
    pub fn per_step(&self, metric: Metric) -> Option<PerStep> {
        // A step's tokens are one rank's, and the headline figure is the whole job's.
        let scale = if metric == Metric::TokensPerS {
            self.replicas? as f64
        } else {
            1.0
        };
        let mut values = Vec::new();
        for (step, group) in self.each_step.iter().zip(peer_groups(&self.each_step)) {
            if let Some(value) = metric.of_step(step) {
                values.push((group, value * scale));
            }
        }
        Some(PerStep::of(self.get(metric)?, values.into_iter()))
    }
}

impl Metric {
    /// The figure's value in a single step. Peak memory is known only for the whole run.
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

    /// The figure's name in JSON, which ends in its unit.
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
