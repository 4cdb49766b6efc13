//! Rules such as `busy>+5%` and `phase:backward>20ms`, which hold a run against another, or against a limit.

use super::Compared;
use crate::analysis::metrics::Metric;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::units::{parse_bytes, parse_duration};
use serde::Serialize;
use std::str::FromStr;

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
        match name.split_once(':').map(|(kind, own)| (kind.trim().to_ascii_lowercase(), own.trim().to_owned())) {
            Some((kind, own)) if kind == "op" && !own.is_empty() => Some(Self::Operator(own)),
            Some((kind, own)) if kind == "phase" && !own.is_empty() => Some(Self::Phase(own)),
            _ => {
                let name =
                    name.to_ascii_lowercase().replace(' ', "").replace('-', "_").replace("communication", "comm");
                let name = if name == "comm" {
                    "exposed_comm"
                } else {
                    name.trim_end_matches("_us").trim_end_matches("_bytes")
                };
                Metric::ALL.into_iter().find(|&metric| name == metric).map(Self::Headline)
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
            Some(Self { text: text.to_owned(), subject, trips_above: text[name.len()..].starts_with('>'), limit })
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
        let (before, after) = (base.value(&self.subject), new.value(&self.subject));
        // What only one trace runs takes no time in the other.
        let is_part = self.is_about_a_part() && before.or(after).is_some();
        let known = |value: Option<f64>, run: &Compared| {
            value.or((is_part && run.rank.is_some()).then_some(0.0)).ok_or_else(|| self.unknown(run))
        };
        let (before, after) = (known(before, base), known(after, new));
        let (before, after) = match self.limit {
            Threshold::Change(_) => (Some(before?), after?),
            Threshold::Value(_) => (before.ok(), after?),
        };
        let change = before.map(|before| if before == after { 0.0 } else { (after - before) / before });
        let (value, limit) = match self.limit {
            Threshold::Change(limit) => (change.unwrap_or(0.0), limit),
            Threshold::Value(limit) => (after, limit),
        };
        Ok(RuleResult {
            rule: self.text.clone(),
            change_fraction: change.filter(|change| change.is_finite()),
            tripped: if self.trips_above { value > limit } else { value < limit },
            value: after,
            subject: self.subject.clone(),
            is_relative: matches!(self.limit, Threshold::Change(_)),
        })
    }

    fn unknown(&self, run: &Compared) -> Error {
        let (name, remedy) = match &self.subject {
            Subject::Headline(Metric::Mfu) => (
                "mfu",
                format!("record with record_shapes=True, and give {} if the device is unknown", Control::Device),
            ),
            Subject::Headline(Metric::PeakMemory) => ("peak_memory", "record with profile_memory=True".to_owned()),
            Subject::Headline(Metric::TokensPerS) => {
                ("tokens_per_s", "the trace does not say how many tokens a step has".to_owned())
            }
            Subject::Headline(metric) => (metric.name(), "it has no timed work".to_owned()),
            Subject::Operator(name) | Subject::Phase(name) if run.rank.is_none() => {
                (&name[..], "give the trace itself".to_owned())
            }
            Subject::Operator(name) | Subject::Phase(name) => {
                (&name[..], format!("neither run has that name; see {}", Control::Ops))
            }
        };
        Error::input(
            &run.metrics.path,
            format!("its {name} is unknown, and the rule '{}' needs it; {remedy}", self.text),
        )
    }
}
