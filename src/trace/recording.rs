//! What rooftrace's own recorder adds to a trace.

use serde::Deserialize;
use std::collections::HashMap;

/// A step with more tokens than this is damage, and sums of such counts could overflow.
const MAX_TOKENS: u64 = 1_000_000_000_000_000;

/// The facts that the recorder stores beside the events: the model, its modules and its tokens.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Recording {
    pub version: u64,
    /// An id that the ranks of one job share, and no other job has.
    pub job: Option<String>,
    /// The model's modules, by the name of their ranges.
    pub modules: HashMap<String, RecordedModule>,
    /// The fields of a Hugging Face configuration that we read.
    pub config: serde_json::Value,
    /// What the user gave, or else the mean of `steps`.
    pub tokens_per_step: Option<f64>,
    /// The steps whose tokens the recorder counted, in the order of their numbers.
    pub steps: Vec<RecordedStep>,
    /// The first and last step that ended, if the trace goes on into one that did not.
    pub whole_steps: Option<(u64, u64)>,
    /// A file in the folder `captures` beside the trace.
    pub capture: Option<String>,
    /// The time of a step of the warm-up, which was not profiled.
    pub unprofiled_step_us: Option<f64>,
}

/// One `nn.Module` of the recorded model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedModule {
    pub class: String,
    /// The size of the module's own parameters, as far as this rank holds them.
    pub parameter_bytes: u64,
}

/// What the recorder counted in one step.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedStep {
    pub step: u64,
    /// Padding is included.
    pub tokens: u64,
    /// `None` if the model was given no attention mask to count it from.
    pub padding_tokens: Option<u64>,
    /// `prefill`, `decode` or `mixed`, if the model was generating.
    pub kind: Option<String>,
    pub requests: Option<u64>,
}

impl Recording {
    /// The newest version of the recording's format that can be read.
    pub const VERSION: u64 = 1;

    /// The time of a step without the profiler in nanoseconds, unless it is missing or absurd.
    pub fn unprofiled_step_ns(&self) -> Option<f64> {
        const A_DAY_US: f64 = 86_400e6;
        let step_us = self.unprofiled_step_us?;
        (step_us > 0.0 && step_us < A_DAY_US).then_some(step_us * 1e3)
    }

    /// The counts of the step with this number, unless they are missing or absurd.
    pub fn step(&self, number: Option<u64>) -> Option<&RecordedStep> {
        let index = self
            .steps
            .binary_search_by_key(&number?, |step| step.step)
            .ok()?;
        let step = &self.steps[index];
        (step.tokens <= MAX_TOKENS).then_some(step)
    }

    /// The tokens of one step. Where steps were counted, a step without a count has unknown tokens;
    /// it does not get the mean.
    pub fn tokens_of_step(&self, number: Option<u64>) -> Option<u64> {
        if self.steps.is_empty() {
            return self.tokens_of_every_step();
        }
        self.step(number).map(|step| step.tokens)
    }

    /// `None` unless all steps have the same number of tokens.
    pub fn tokens_of_every_step(&self) -> Option<u64> {
        if self
            .steps
            .iter()
            .any(|step| step.tokens != self.steps[0].tokens)
        {
            return None;
        }
        let tokens = self.tokens_per_step?;
        (1.0..MAX_TOKENS as f64)
            .contains(&tokens)
            .then_some(tokens.round() as u64)
    }
}
