//! What a rule tells the user to do. Findings whose changes have one title are fixed together, and
//! make one entry of the plan.

use super::evidence::{Framework, InUse};
use super::rule::Effect;

/// One thing that the user can do.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    /// A few words, such as "Compile the model". It is `None` if the program need not change.
    pub title: Option<String>,
    /// One or two sentences that say what to type.
    pub advice: String,
    /// The change as a few lines of code or of a command. It may be empty.
    pub code: String,
    /// Whether a simulation can tell what the change gains. Otherwise it gives only a bound.
    pub is_predictable: bool,
    /// What the change does to the simulation, if that is not what its rule says.
    pub(super) effects: Option<Vec<Effect>>,
}

impl Change {
    /// A change whose gain the simulation predicts.
    pub(super) fn new(title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            title: Some(title.into()),
            ..Self::none(advice)
        }
    }

    /// A change whose gain depends on something that the trace does not show.
    pub(super) fn uncertain(title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            is_predictable: false,
            ..Self::new(title, advice)
        }
    }

    /// Advice that makes no step faster, such as advice about the recording.
    pub(super) fn none(advice: impl Into<String>) -> Self {
        Self {
            title: None,
            advice: advice.into(),
            code: String::new(),
            is_predictable: true,
            effects: None,
        }
    }

    pub(super) fn with_code(mut self, lines: &[&str]) -> Self {
        self.code = lines.join("\n");
        self
    }

    pub(super) fn simulated_as(mut self, effects: &[Effect]) -> Self {
        self.effects = Some(effects.to_vec());
        self
    }

    /// Adds a sentence to the advice.
    pub(super) fn and(mut self, sentence: &str) -> Self {
        self.advice = format!("{} {sentence}", self.advice);
        self
    }

    /// Names the `framework`'s own option for this change, if the run uses that framework.
    pub(super) fn or_set(self, in_use: InUse, framework: Framework, option: &str) -> Self {
        if !in_use.runs_under(framework) {
            return self;
        }
        self.and(&format!(
            "In {}, set {option}.",
            framework.place_of_options()
        ))
    }
}
