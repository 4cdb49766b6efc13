//! One of N equal parts of the work.

use crate::control::Control;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// By a hash of the path, so that every node agrees, and new files move no others.
    pub(super) fn owns(self, path: &str) -> bool {
        xxhash_rust::xxh3::xxh3_64(path.as_bytes()) % self.count == self.index
    }

    /// What marks its temporary files as its own.
    pub(super) fn tag(self) -> String {
        format!("{}-of-{}-", self.index, self.count)
    }

    /// This task's place in a Slurm job array, if it is in one.
    pub fn from_slurm(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let number = |name: &str| {
            variable(&format!("SLURM_ARRAY_TASK_{name}"))?
                .trim()
                .parse::<u64>()
                .ok()
        };
        let Some((id, count)) = number("ID").zip(number("COUNT")) else {
            return Ok(None);
        };
        let first = number("MIN").unwrap_or(0);
        let step = number("STEP").unwrap_or(1).max(1);
        let is_regular =
            number("MAX").is_none_or(|last| last.saturating_sub(first) / step + 1 == count);
        let index = id
            .checked_sub(first)
            .map(|offset| offset / step)
            .filter(|&index| index < count && is_regular);
        index
            .map(|index| Some(Self { index, count }))
            .ok_or_else(|| {
                format!(
                    "the job array's indices have gaps; give each task its {} I/N",
                    Control::Shard
                )
            })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let shard = parts
            .map(|(index, count)| Self { index, count })
            .filter(|shard| shard.index < shard.count && shard.count <= 1 << 20);
        shard.ok_or("a shard is I/N with I from 0 to N-1, such as 0/8")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_array([id, count, min, max, step]: [u64; 5]) -> Result<Option<Shard>, String> {
        let values = [
            ("ID", id),
            ("COUNT", count),
            ("MIN", min),
            ("MAX", max),
            ("STEP", step),
        ];
        Shard::from_slurm(|name| {
            values
                .iter()
                .find(|(ending, _)| name.ends_with(ending))
                .map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn an_array_may_start_anywhere_but_not_have_gaps() {
        assert_eq!(
            in_array([5, 3, 1, 5, 2]),
            Ok(Some(Shard { index: 2, count: 3 }))
        );
        assert!(in_array([1, 3, 1, 7, 1]).is_err());
        assert_eq!(Shard::from_slurm(|_| None), Ok(None));
    }
}
