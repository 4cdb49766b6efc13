//! Checks a rule on two runs, which decides whether a CI gate passes.
//!
//! A rule has three outcomes: it holds, it trips, or it is refused with an error because a value
//! that it needs is unknown. An unknown value never counts as zero, or the gate would pass without
//! having measured anything. For the rule `op:gelu>+10%`:
//!
//! ```text
//! base      new                                      outcome
//! 2 ms      2.1 ms                                   holds, at +5%
//! 2 ms      2.5 ms                                   trips, at +25%
//! 2 ms      absent from a complete trace             holds, at -100%
//! 2 ms      absent from a trace without operators    refused, as the operator may be hidden
//! absent    absent                                   refused, as the name may be misspelled
//! ```

use super::compared::{ComparedRun, HIDDEN_PHASES};
use super::figures::RunFigures;
use super::metrics::Metric;
use super::rule::{Rule, Subject};
use super::soundness;
use crate::control::Control;
use crate::diagnostic::Code;
use crate::error::{Error, Result};
use crate::names::{Family, NamePattern};
use crate::run::Phase;
use crate::units::{duration, grouped, percent, quantity};
use serde::Serialize;

/// With each of these diagnostics, some kernels have no operator, so an operator may have run more
/// often than the trace shows.
pub(super) const HIDING_OPERATORS: [Code; 5] = [
    Code::OpaqueGraphs,
    Code::NoOperators,
    Code::NoCapture,
    Code::CaptureMismatch,
    Code::CaptureAmbiguous,
];

/// A value, or a sentence that tells the user why the value is unknown and what to do.
type ValueOrRemedy = std::result::Result<f64, String>;

/// The outcome of a rule that could be checked.
#[derive(Serialize)]
pub(crate) struct RuleResult {
    /// The rule as the user wrote it.
    pub rule: String,
    /// The change as a fraction of the base run's value. It is `None` for a rise from zero, and
    /// where the base run has no value.
    pub change_fraction: Option<f64>,
    /// Whether the rule's condition is met, so that the gate fails.
    pub tripped: bool,
    /// The new run's value, in the unit of its JSON field.
    pub value: f64,
    #[serde(skip)]
    subject: Subject,
    /// Whether the rule limits the change from the base run, as opposed to the new run's value.
    #[serde(skip)]
    is_relative: bool,
}

impl RuleResult {
    /// What was held against the rule's limit, such as `the change is +7.2%`.
    pub fn evidence(&self) -> String {
        if !self.is_relative {
            let value = match self.subject {
                Subject::Headline(Metric::Mfu) => percent(self.value),
                Subject::Headline(Metric::TokensPerS) => grouped(self.value),
                Subject::Headline(Metric::PeakMemory) => quantity(self.value, "B"),
                _ => duration(self.value),
            };
            return format!("the value is {value}");
        }
        match self.change_fraction {
            Some(change) => format!("the change is {:+.1}%", change * 100.0),
            None => "it rose from zero".to_owned(),
        }
    }

    /// Whether the rule tripped because `metric` changed too much from the base run.
    pub(super) fn tripped_on_change_of(&self, metric: Metric) -> bool {
        self.tripped && self.is_relative && self.subject == Subject::Headline(metric)
    }
}

/// Checks one rule. Fails if a value that the rule needs is unknown or does not compare.
pub(super) fn check(rule: &Rule, base: &ComparedRun, new: &ComparedRun) -> Result<RuleResult> {
    if let Subject::Headline(metric) = rule.subject {
        soundness::check_definition(metric, &base.figures, &new.figures)?;
    }
    let before = match value_of(&rule.subject, base, new) {
        Ok(value) => Some(value),
        Err(remedy) if rule.is_relative() => return Err(unknown_value(rule, base, &remedy)),
        // A limit on the new run's value can be checked without the base run's.
        Err(_) => None,
    };
    let after =
        value_of(&rule.subject, new, base).map_err(|remedy| unknown_value(rule, new, &remedy))?;

    let change = before.map(|before| change_fraction(before, after));
    Ok(RuleResult {
        rule: rule.text.clone(),
        // An infinite rise is held against the limit like any other, but JSON cannot show it.
        change_fraction: change.filter(|change| change.is_finite()),
        tripped: rule.trips(after, change),
        value: after,
        subject: rule.subject.clone(),
        is_relative: rule.is_relative(),
    })
}

/// The change as a fraction of `before`. Zero to zero is no change; a rise from zero is infinite.
fn change_fraction(before: f64, after: f64) -> f64 {
    if before == after {
        0.0
    } else {
        (after - before) / before
    }
}

/// The error that refuses a rule because `run` lacks the value of the rule's subject.
fn unknown_value(rule: &Rule, run: &ComparedRun, remedy: &str) -> Error {
    let problem = format!(
        "its {} is unknown, and the rule '{}' needs it; {remedy}",
        rule.subject.name(),
        rule.text
    );
    Error::input(&run.figures.input, problem)
}

/// The value of `subject` in `run`. What a missing name means depends on the `other` run.
fn value_of(subject: &Subject, run: &ComparedRun, other: &ComparedRun) -> ValueOrRemedy {
    let value = run.value(subject);
    if let Subject::Headline(metric) = subject {
        return value.ok_or_else(|| remedy_for_unknown(*metric, run));
    }
    // A saved summary has no operators or phases.
    if run.shown_rank.is_none() {
        return Err("give the trace itself".to_owned());
    }
    if let Subject::Phase(name) = subject
        && Phase::ALL
            .iter()
            .any(|phase| NamePattern::new(name).is(phase.name()))
        && run.hides_phases(other)
    {
        return Err(HIDDEN_PHASES.to_owned());
    }
    if value.is_none() && other.value(subject).is_none() {
        return Err(format!("neither run has that name; see {}", Control::Ops));
    }
    if let Subject::Operator(name) = subject {
        return trusted_operator_time(name, value, &run.figures, &other.figures);
    }
    // A range that was renamed, or not recorded, would pass for ever if it counted as no time.
    value.ok_or_else(|| "only the other run has that phase or range".to_owned())
}

/// Decides whether `shown_us`, the time that the trace shows for an operator, can be trusted.
fn trusted_operator_time(
    name: &str,
    shown_us: Option<f64>,
    run: &RunFigures,
    other: &RunFigures,
) -> ValueOrRemedy {
    if let Some(hiding) = run.diagnostic(&HIDING_OPERATORS) {
        // A kernel's family is known from the kernel's name, with or without an operator.
        let is_family = Family::from_name(name).is_some();
        // Two runs that both hide operators still compare.
        let both_hide = other.diagnostic(&HIDING_OPERATORS).is_some();
        return match shown_us {
            Some(time_us) if is_family || both_hide => Ok(time_us),
            _ => Err(hiding.message.clone()),
        };
    }
    if let Some(time_us) = shown_us {
        return Ok(time_us);
    }
    // The name may be a label, which holds shapes and so cannot be found in a trace without them.
    if let Some(no_shapes) = run.diagnostic(&[Code::NoShapes]) {
        return Err(no_shapes.message.clone());
    }
    // An operator that only the other run calls takes no time in this run.
    Ok(0.0)
}

/// Tells the user why a run lacks a headline figure, or how to record the figure.
fn remedy_for_unknown(metric: Metric, run: &ComparedRun) -> String {
    let has_empty_rank = run.metrics.span_us.is_none() && run.figures.ranks.len() > 1;
    match metric {
        Metric::PeakMemory => "record with profile_memory=True".to_owned(),
        _ if has_empty_rank => format!(
            "a rank has no timed work in the steps that are compared; see {}",
            Control::StepTable
        ),
        Metric::Mfu => format!(
            "record with record_shapes=True, and give {} if the device is unknown",
            Control::Device
        ),
        Metric::TokensPerS => {
            "it does not say how many tokens a step has, or how many ranks share them; if an \
             earlier release saved it, save the baseline again"
                .to_owned()
        }
        Metric::Span | Metric::Busy | Metric::ExposedComm | Metric::Idle => {
            "it has no timed work".to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_from_zero_is_infinite_and_zero_to_zero_is_no_change() {
        assert_eq!(change_fraction(2.0, 2.5), 0.25);
        assert_eq!(change_fraction(0.0, 1.0), f64::INFINITY);
        assert_eq!(change_fraction(0.0, 0.0), 0.0);
    }
}
