//! A change that the user asks about, written as `WHAT=FACTOR` or `WHAT@RANK=FACTOR`.

use std::str::FromStr;

/// The limit for one factor, and for the product of all the factors given for one target.
pub(super) const MAX_FACTOR: f64 = 1e6;

const BAD_FORM: &str = "write it as matmul=0.5, or for one rank as host@3=0.5";
const BAD_FACTOR: &str = "the factor is a number from 0 to a million; 0.5 halves the time";

/// A request to multiply the durations of something by a factor.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    /// What to scale: a word such as `host`, a family, an operator, or a pattern with `*`.
    pub(super) target: String,
    /// The number of the only rank to change, or `None` to change all ranks.
    pub(super) rank: Option<u64>,
    pub(super) factor: f64,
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
            target: target.trim().to_owned(),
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
        assert_eq!(scale.target, "host");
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
