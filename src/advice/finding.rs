//! The finding that users get, in JSON, in tables and through the library.

use super::change::Change;
use super::location::Location;
use super::rule::{Effect, Rule};
use super::rules::FindingKind;
use super::waste::{Remedy, Waste};
use crate::table::table_row;
use crate::units::micros;
use serde::Serialize;

/// A change that cannot be predicted is ranked as if it gained this share of its simulated bound.
const SHARE_OF_UNCERTAIN_GAIN: f64 = 0.5;
/// The critical path hides a finding whose simulation gains at most this share of its bound.
const MAX_SHARE_OF_HIDDEN_GAIN: f64 = 0.05;

table_row! {
    /// Something slow, with its place, a change to make, and an upper bound on what that saves over
    /// the whole trace.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct Finding {
        /// The rule that found it, such as `fusion`, `below_roof` or `launch_overhead`.
        pub kind: &'static str,
        /// What is slow: a module, a function, an operator or a cause.
        #[serde(rename = "where")]
        pub place: String,
        /// How many calls, chains or gaps there are.
        pub calls: u64,
        /// The time that they take now.
        pub now_us: f64,
        /// The least time that they could take after the change.
        pub floor_us: f64,
        /// The most that the change could save: `now_us` less `floor_us`.
        pub saves_us: f64,
        /// A few words of evidence, or the condition of the saving.
        pub note: String,
        /// What to type.
        pub advice: String,
        /// What a simulation of the change gains. It is 0 if the critical path hides the work. It
        /// is also 0 if the gain is unknown, and JSON then has null.
        #[serde(skip)]
        pub likely_saves_us: f64,
        /// Whether the gain is known. Otherwise only its bound, `saves_us`, is.
        #[serde(skip)]
        pub is_predicted: bool,
        #[serde(rename = "likely_saves_us")]
        prediction_us: Option<f64>,
        /// The change in a few words. Findings with the same change are fixed together. It is `None`
        /// for advice that makes no step faster.
        pub change: Option<String>,
        /// The file of the innermost function in the user's code, and the line on which it starts.
        pub source: Option<String>,
        /// The path of the module or, without modules, of the ranges.
        pub module: Option<String>,
        /// The operator's name.
        pub operator: Option<String>,
        /// When the longest instance begins, counted from the start of the run.
        pub start_us: Option<f64>,
        /// Its position among the findings of the whole run, counted from 1.
        #[serde(skip)]
        pub(crate) number: usize,
        /// What the simulation gains. For a change that cannot be predicted, this is a bound.
        #[serde(skip)]
        pub(crate) simulated_us: f64,
        /// The same once the whole plan has been carried out. It is worked out only for a large
        /// finding without a prediction that another bottleneck hides, and is 0 otherwise.
        #[serde(skip)]
        pub(super) simulated_after_plan_us: f64,
        #[serde(skip)]
        pub(crate) location: Location,
        /// The change as a few lines of code. It may be empty.
        #[serde(skip)]
        pub(crate) code: String,
        #[serde(skip)]
        pub(crate) remedy: Remedy,
        #[serde(skip)]
        pub(super) effects: Vec<Effect>,
        /// `kind` as an enum, which leads to the rule.
        #[serde(skip)]
        found_by: FindingKind,
    }
}

impl Finding {
    /// `run_start` is when the run begins, in the trace's time.
    pub(super) fn new(kind: FindingKind, waste: Waste, run_start: i64) -> Self {
        let saves_us = waste.saves_us();
        let location = waste.location.unwrap_or_default();
        let Change {
            title,
            advice,
            code,
            is_predictable,
            effects,
        } = waste.change;
        Self {
            kind: kind.name(),
            saves_us,
            place: waste.place,
            calls: waste.count,
            now_us: waste.now_us,
            floor_us: waste.floor_us,
            note: waste.note,
            advice,
            likely_saves_us: 0.0,
            is_predicted: is_predictable,
            prediction_us: None,
            change: title,
            source: location.source(),
            module: location.module.clone(),
            operator: location.operator.clone(),
            start_us: location.start.map(|start| micros(start - run_start)),
            number: 0,
            simulated_us: 0.0,
            simulated_after_plan_us: 0.0,
            location,
            code,
            remedy: waste.remedy,
            effects: effects.unwrap_or_else(|| kind.rule().effects.to_vec()),
            found_by: kind,
        }
    }

    pub(super) fn rule(&self) -> &'static Rule {
        self.found_by.rule()
    }

    /// Takes what the simulation of this finding's change gains.
    pub(super) fn set_simulated_gain(&mut self, gain_us: f64) {
        self.simulated_us = gain_us;
        // Where even the best case gains next to nothing, the gain is known.
        if self.is_predicted || gain_us <= MAX_SHARE_OF_HIDDEN_GAIN * self.saves_us {
            self.likely_saves_us = gain_us;
            self.prediction_us = Some(gain_us);
        }
    }

    /// Whether the critical path hides nearly all of a finding whose gain cannot be predicted.
    pub(super) fn is_hidden_and_uncertain(&self) -> bool {
        !self.is_predicted && self.prediction_us.is_some()
    }

    /// The most that a simulation of the change gains, now or after the plan, in microseconds.
    pub(crate) fn best_case_us(&self) -> f64 {
        self.simulated_us.max(self.simulated_after_plan_us)
    }

    /// The figure by which findings are ranked, in microseconds.
    pub(crate) fn worth_us(&self) -> f64 {
        self.discounted(self.simulated_us)
    }

    /// The figure by which a finding is placed among the rows of the plan, in microseconds.
    pub(crate) fn worth_in_plan_us(&self) -> f64 {
        self.discounted(self.best_case_us())
    }

    fn discounted(&self, gain_us: f64) -> f64 {
        if self.is_predicted {
            gain_us
        } else {
            SHARE_OF_UNCERTAIN_GAIN * gain_us
        }
    }

    /// Whether the time belongs to the recording, and not to a warm run without the profiler.
    pub(crate) fn is_about_recording(&self) -> bool {
        self.change.is_none() && !self.effects.is_empty()
    }

    /// What the rule looks for, in a few words.
    pub(crate) fn title_of_rule(&self) -> &'static str {
        self.rule().manual.title
    }
}
