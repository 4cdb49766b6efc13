//! Parses the rules that `diff --fail-if` takes. A rule states the condition for failing.
//!
//! ```text
//! rule                    trips when
//! busy>+5%                the busy time rises by over 5% of the base run's
//! mfu<-2%                 the MFU falls by over 2% of the base run's
//! phase:backward>20ms     the new run's backward pass takes over 20 ms in a step
//! op:matmul>+10%          the time of the matmuls rises by over 10%
//! ```

use super::metrics::Metric;
use crate::units::{parse_bytes, parse_duration};
use std::str::FromStr;

/// A condition under which a comparison fails.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The rule as the user wrote it.
    pub(super) text: String,
    pub(super) subject: Subject,
    /// Whether the rule was written with `>`, as opposed to `<`.
    trips_above: bool,
    limit: Limit,
}

/// What a rule measures.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Headline(Metric),
    /// The computing time per step of the operators, kernels or modules with this name.
    Operator(String),
    /// The longer of the CPU time and the computing time per step of a phase or named range.
    Phase(String),
}

/// The right-hand side of a rule.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    /// A limit on the change, as a fraction of the base run's value.
    Change(f64),
    /// A limit on the new run's value, in the unit of the value's JSON field.
    Value(f64),
}

impl Rule {
    /// The names of the operators, kernels or modules that some of the `rules` measure.
    pub fn timed_names(rules: &[Self]) -> Vec<String> {
        let mut names = Vec::new();
        for rule in rules {
            if let Subject::Operator(name) = &rule.subject {
                names.push(name.clone());
            }
        }
        names
    }

    /// Whether the rule limits the change from the base run, as opposed to the new run's value.
    pub(super) fn is_relative(&self) -> bool {
        matches!(self.limit, Limit::Change(_))
    }

    /// Whether the new run is beyond the limit. A run that is exactly at the limit passes.
    pub(super) fn trips(&self, new_value: f64, change_fraction: Option<f64>) -> bool {
        let (measured, limit) = match self.limit {
            Limit::Change(limit) => (change_fraction.unwrap_or(0.0), limit),
            Limit::Value(limit) => (new_value, limit),
        };
        if self.trips_above {
            measured > limit
        } else {
            measured < limit
        }
    }

    fn parse(text: &str) -> Option<Self> {
        // The last sign is the comparison, because a kernel's name may hold `<` and `>` itself.
        let (name, limit) = text.rsplit_once(['>', '<'])?;
        let subject = Subject::parse(name)?;
        let limit = Limit::parse(&limit.replace(' ', ""), &subject)?;
        Some(Self {
            text: text.to_owned(),
            subject,
            trips_above: text[name.len()..].starts_with('>'),
            limit,
        })
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "a rule reads like 'busy>+5%', 'mfu<-2%', 'span>50ms' or 'peak_memory>20GB', on \
                 op:NAME, phase:NAME or one of {}",
                Metric::ALL.map(Metric::name).join(", ")
            )
        })
    }
}

impl Subject {
    /// Reads `op:NAME`, `phase:NAME` or the name of a headline figure.
    fn parse(text: &str) -> Option<Self> {
        let Some((prefix, name)) = text.split_once(':') else {
            return parse_metric(text).map(Self::Headline);
        };
        let name = name.trim();
        if name.is_empty() {
            return None;
        }
        match prefix.trim().to_ascii_lowercase().as_str() {
            "op" => Some(Self::Operator(name.to_owned())),
            "phase" => Some(Self::Phase(name.to_owned())),
            _ => None,
        }
    }

    /// The name by which messages speak of the subject.
    pub fn name(&self) -> &str {
        match self {
            Self::Headline(metric) => metric.name(),
            Self::Operator(name) | Self::Phase(name) => name,
        }
    }
}

/// Reads the name of a headline figure leniently: `exposed_comm`, `Exposed-Communication`, `comm`
/// and the JSON name `exposed_comm_us` all name one figure.
fn parse_metric(text: &str) -> Option<Metric> {
    let spelling = text
        .to_ascii_lowercase()
        .replace(' ', "")
        .replace('-', "_")
        .replace("communication", "comm");
    if spelling == "comm" {
        return Some(Metric::ExposedComm);
    }
    let name = spelling.trim_end_matches("_us").trim_end_matches("_bytes");
    name.parse().ok()
}

impl Limit {
    /// Reads a change such as `+5%`, or a value in a unit that suits the subject.
    fn parse(text: &str, subject: &Subject) -> Option<Self> {
        if let Some(percent) = text.strip_suffix('%') {
            return Some(Self::Change(parse_finite(percent)? / 100.0));
        }
        // `span>+5ms` looks like a limit on the change, so it must not pass for one on the value.
        if text.starts_with(['+', '-']) {
            return None;
        }
        let value = match subject {
            // An MFU is a fraction, so `mfu<40` is a mistake.
            Subject::Headline(Metric::Mfu) => parse_finite(text).filter(|&mfu| mfu <= 1.0)?,
            Subject::Headline(Metric::TokensPerS) => parse_finite(text)?,
            Subject::Headline(Metric::PeakMemory) => parse_bytes(text)? as f64,
            _ => parse_duration(text)?,
        };
        Some(Self::Value(value))
    }
}

fn parse_finite(text: &str) -> Option<f64> {
    let number: f64 = text.parse().ok()?;
    number.is_finite().then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Rule {
        text.parse().unwrap()
    }

    #[test]
    fn a_percentage_limits_the_change_and_a_duration_limits_the_value() {
        assert_eq!(rule("busy > +25%").limit, Limit::Change(0.25));
        assert_eq!(rule("phase:backward>20ms").limit, Limit::Value(20_000.0));
    }

    #[test]
    fn a_run_exactly_at_the_limit_passes() {
        assert!(!rule("busy>+25%").trips(125.0, Some(0.25)));
        assert!(rule("busy>+25%").trips(126.0, Some(0.26)));
        assert!(!rule("mfu<0.5").trips(0.5, None));
        assert!(rule("mfu<0.5").trips(0.4, None));
    }

    #[test]
    fn a_figure_has_several_spellings() {
        for text in ["comm>1%", "Exposed-Communication>1%", "exposed_comm_us>1%"] {
            assert_eq!(rule(text).subject, Subject::Headline(Metric::ExposedComm));
        }
    }

    #[test]
    fn an_operator_name_may_hold_colons_and_angle_brackets() {
        assert_eq!(
            rule("op:at::gemm<half>>1ms").subject.name(),
            "at::gemm<half>"
        );
    }

    #[test]
    fn unclear_rules_are_refused() {
        for text in [
            "span>+5ms",
            "mfu<40",
            "op:>1ms",
            "kernel:x>1ms",
            "busy>nan%",
            "busy",
        ] {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
    }
}
