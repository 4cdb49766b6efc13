//! A change that the user asks about, written as `WHAT=FACTOR` or `WHAT@RANK=FACTOR`.

use crate::names::{Family, NamePattern};
use std::str::FromStr;

/// The limit for one factor, and for the product of all the factors given for one target.
pub(super) const MAX_FACTOR: f64 = 1e6;

const BAD_FORM: &str = "write it as matmul=0.5, or for one rank as host@3=0.5";
const BAD_FACTOR: &str = "the factor is a number from 0 to a million; 0.5 halves the time";

/// A request to multiply the durations of something by a factor.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    /// The target as the user wrote it.
    pub(super) text: String,
    pub(super) target: Target,
    /// The number of the only rank to change, or `None` to change all ranks.
    pub(super) rank: Option<u64>,
    pub(super) factor: f64,
}

/// What is to be scaled.
#[derive(Clone, Debug)]
pub(super) enum Target {
    Word(Word),
    /// Anything that has a name in the trace.
    Name(NamePattern),
    /// Only the host's time in something, written as `host:NAME`.
    OnHost(NamePattern),
}

/// A target that means the same in every trace.
#[derive(Clone, Copy, Debug)]
pub(super) enum Word {
    Compute,
    Communication,
    Transfer,
    DataLoading,
    Host,
    Family(Family),
    /// All that is selected, on the GPU and on the host.
    Selection,
}

impl Word {
    /// Together, these cover all time once.
    pub const ALL_TIME: [Self; 5] = [
        Self::Compute,
        Self::Communication,
        Self::Transfer,
        Self::DataLoading,
        Self::Host,
    ];
}

impl Target {
    fn parse(text: &str) -> Self {
        let in_lower_case = text.to_lowercase();
        if let Some(name) = in_lower_case.strip_prefix("host:") {
            return Self::OnHost(NamePattern::new(name));
        }
        Self::Word(match in_lower_case.replace(' ', "_").as_str() {
            "compute" => Word::Compute,
            "comm" | "communication" => Word::Communication,
            "transfer" | "copies" => Word::Transfer,
            "data" | "data_loading" => Word::DataLoading,
            "host" => Word::Host,
            "selection" => Word::Selection,
            word => match Family::from_name(word) {
                Some(family) => Word::Family(family),
                None => return Self::Name(NamePattern::new(text)),
            },
        })
    }
}

impl FromStr for Scale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (left_side, factor) = text.rsplit_once('=').ok_or(BAD_FORM)?;
        let factor: f64 = factor.trim().parse().map_err(|_| BAD_FACTOR)?;
        if !(0.0..=MAX_FACTOR).contains(&factor) {
            return Err(BAD_FACTOR.to_owned());
        }
        let (target, rank) = match left_side.rsplit_once('@') {
            Some((target, rank)) => (target, Some(rank.trim().parse().map_err(|_| BAD_FORM)?)),
            None => (left_side, None),
        };
        Ok(Self {
            text: target.trim().to_owned(),
            target: Target::parse(target.trim()),
            rank,
            factor,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_may_name_a_rank() {
        let scale: Scale = "host @ 3 = 0.5".parse().unwrap();
        assert_eq!(scale.text, "host");
        assert_eq!(scale.rank, Some(3));
        assert_eq!(scale.factor, 0.5);
    }

    #[test]
    fn a_factor_outside_the_range_is_refused() {
        for text in ["host=-1", "host=2e6", "host=nan", "host=half"] {
            assert_eq!(text.parse::<Scale>().unwrap_err(), BAD_FACTOR);
        }
    }
}
