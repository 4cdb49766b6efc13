//! Rules such as `busy>+5%` and `phase:backward>20ms`, which hold a run against another, or against a limit.

use super::{Compared, RunFigures, soundness};
use crate::analysis::diff::metrics::Metric;
use crate::control::Control;
use crate::diagnostic::Code;
use crate::error::{Error, Result};
use crate::names::Family;
use crate::units::{parse_bytes, parse_duration};
use serde::Serialize;
use std::str::FromStr;

/// With each of these, some kernels have no operator, so an operator may have run more often than the trace shows.
const HIDING_OPERATORS: [Code; 4] = [
    Code::NoOperators,
    Code::NoCapture,
    Code::CaptureMismatch,
    Code::CaptureAmbiguous,
];

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    text: String,
    pub(super) subject: Subject,
    trips_above: bool,
    limit: Threshold,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Headline(Metric),
    /// Its computing time in a step.
    Operator(String),
    /// The longer of its host time and its computing time in a step.
    Phase(String),
}

#[derive(Clone, Copy, Debug)]
enum Threshold {
    /// A fraction of the base's value.
    Change(f64),
    Value(f64),
}

#[derive(Serialize)]
pub(crate) struct RuleResult {
    pub rule: String,
    /// `None` for a rise from zero, and where the base has no value.
    pub change_fraction: Option<f64>,
    pub tripped: bool,
    /// The new run's, in the unit of its JSON field.
    pub value: f64,
    #[serde(skip)]
    pub(super) subject: Subject,
    #[serde(skip)]
    pub is_relative: bool,
}

impl Subject {
    fn named(name: &str) -> Option<Self> {
        match name
            .split_once(':')
            .map(|(kind, own)| (kind.trim().to_ascii_lowercase(), own.trim().to_owned()))
        {
            Some((kind, own)) if kind == "op" && !own.is_empty() => Some(Self::Operator(own)),
            Some((kind, own)) if kind == "phase" && !own.is_empty() => Some(Self::Phase(own)),
            _ => {
                let name = name
                    .to_ascii_lowercase()
                    .replace(' ', "")
                    .replace('-', "_")
                    .replace("communication", "comm");
                let name = if name == "comm" {
                    "exposed_comm"
                } else {
                    name.trim_end_matches("_us").trim_end_matches("_bytes")
                };
                Metric::ALL
                    .into_iter()
                    .find(|&metric| name == metric)
                    .map(Self::Headline)
            }
        }
    }

    fn limit(&self, text: &str) -> Option<Threshold> {
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        if let Some(percent) = text.strip_suffix('%') {
            return Some(Threshold::Change(number(percent)? / 100.0));
        }
        // A sign would suggest a change.
        (!text.starts_with(['+', '-'])).then_some(())?;
        Some(Threshold::Value(match self {
            Self::Headline(Metric::Mfu) => number(text).filter(|&share| share <= 1.0)?,
            Self::Headline(Metric::TokensPerS) => number(text)?,
            Self::Headline(Metric::PeakMemory) => parse_bytes(text)? as f64,
            _ => parse_duration(text)?,
        }))
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parse = || {
            let (name, limit) = text.rsplit_once(['>', '<'])?;
            let subject = Subject::named(name)?;
            let limit = subject.limit(&limit.replace(' ', ""))?;
            Some(Self {
                text: text.to_owned(),
                subject,
                trips_above: text[name.len()..].starts_with('>'),
                limit,
            })
        };
        parse().ok_or_else(|| {
            format!(
                "a rule reads like 'busy>+5%', 'mfu<-2%', 'span>50ms' or 'peak_memory>20GB', on op:NAME, phase:NAME or one of {}",
                Metric::ALL.map(Metric::name).join(", ")
            )
        })
    }
}

impl Rule {
    /// An operator or a phase, rather than a headline figure.
    pub(super) fn is_about_a_part(&self) -> bool {
        !matches!(self.subject, Subject::Headline(_))
    }

    pub(super) fn check(&self, base: &Compared, new: &Compared) -> Result<RuleResult> {
        if let Subject::Headline(metric) = self.subject {
            soundness::check_definition(metric, &base.figures, &new.figures)?;
        }
        let before = match self.value_in(base, new) {
            Ok(value) => Some(value),
            Err(_) if matches!(self.limit, Threshold::Value(_)) => None,
            Err(error) => return Err(error),
        };
        let after = self.value_in(new, base)?;
        let change = before.map(|before| {
            if before == after {
                0.0
            } else {
                (after - before) / before
            }
        });
        let (value, limit) = match self.limit {
            Threshold::Change(limit) => (change.unwrap_or(0.0), limit),
            Threshold::Value(limit) => (after, limit),
        };
        Ok(RuleResult {
            rule: self.text.clone(),
            change_fraction: change.filter(|change| change.is_finite()),
            tripped: if self.trips_above {
                value > limit
            } else {
                value < limit
            },
            value: after,
            subject: self.subject.clone(),
            is_relative: matches!(self.limit, Threshold::Change(_)),
        })
    }

    /// The value of the rule's subject in `run`, or why it is unknown.
    fn value_in(&self, run: &Compared, other: &Compared) -> Result<f64> {
        let value = run.value(&self.subject);
        let is_in_neither = value.is_none() && other.value(&self.subject).is_none();
        let (name, known) = match &self.subject {
            Subject::Headline(metric) => (
                metric.name(),
                value.ok_or_else(|| remedy_for_unknown(*metric, run)),
            ),
            Subject::Operator(name) | Subject::Phase(name) if run.rank.is_none() => {
                (name.as_str(), Err("give the trace itself".to_owned()))
            }
            Subject::Operator(name) | Subject::Phase(name) if is_in_neither => (
                name.as_str(),
                Err(format!("neither run has that name; see {}", Control::Ops)),
            ),
            Subject::Operator(name) => (
                name.as_str(),
                operator_time(name, value, &run.figures, &other.figures),
            ),
            // A range that was renamed, or not recorded, would pass for ever if it counted as no time.
            Subject::Phase(name) => (
                name.as_str(),
                value.ok_or("only the other run has that phase or range".into()),
            ),
        };
        known.map_err(|remedy| {
            let problem = format!(
                "its {name} is unknown, and the rule '{}' needs it; {remedy}",
                self.text
            );
            Error::input(&run.figures.input, problem)
        })
    }
}

/// `shown` is the time that the trace shows for the operator. The error says why that cannot be trusted.
fn operator_time(
    name: &str,
    shown: Option<f64>,
    run: &RunFigures,
    other: &RunFigures,
) -> std::result::Result<f64, String> {
    let hidden = run.diagnostic(&HIDING_OPERATORS);
    let Some(time) = shown else {
        // An operator that only the other run calls takes no time in this one. But a label needs shapes to be found.
        return match hidden.or(run.diagnostic(&[Code::NoShapes])) {
            Some(reason) => Err(reason.message.clone()),
            None => Ok(0.0),
        };
    };
    // A kernel's family is known from its own name, and two runs that both hide operators still compare.
    let is_comparable =
        Family::from_name(name).is_some() || other.diagnostic(&HIDING_OPERATORS).is_some();
    match hidden {
        Some(reason) if !is_comparable => Err(reason.message.clone()),
        _ => Ok(time),
    }
}

fn remedy_for_unknown(metric: Metric, run: &Compared) -> String {
    match metric {
        Metric::PeakMemory => "record with profile_memory=True".to_owned(),
        _ if run.metrics.span_us.is_none() && run.figures.ranks.len() > 1 => {
            format!("a rank has no timed work in the steps that are compared; see {}", Control::StepTable)
        }
        Metric::Mfu => format!("record with record_shapes=True, and give {} if the device is unknown", Control::Device),
        Metric::TokensPerS => {
            "it does not say how many tokens a step has, or how many ranks share them; if an earlier release saved it, \
             save the baseline again"
                .to_owned()
        }
        Metric::Span | Metric::Busy | Metric::ExposedComm | Metric::Idle => "it has no timed work".to_owned(),
    }
}
