//! Divides a batch among several processes, such as the tasks of a Slurm job array.
//!
//! The processes do not talk to each other. Each finds all the traces, and analyses those whose
//! path hashes to its own index. So `--shard 0/2` and `--shard 1/2` together analyse every trace
//! exactly once.

use crate::control::Control;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The largest number of shards that `I/N` may name. A merge goes through every index.
const MAX_SHARDS: u64 = 1 << 20;

/// One of `count` about equal shares of a batch's traces. It is written as `index/count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// The shard's number, from 0 to `count - 1`.
    pub index: u64,
    pub count: u64,
}

impl Shard {
    /// The only shard of a batch that is not divided.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Whether the trace at `path` is this shard's to analyse. A hash of the path decides, so every
    /// node agrees, and adding a file moves no other file to another shard.
    pub(super) fn owns(self, path: &str) -> bool {
        xxhash_rust::xxh3::xxh3_64(path.as_bytes()) % self.count == self.index
    }

    /// The text that marks this shard's temporary files, so that it clears away only its own.
    pub(super) fn tag(self) -> String {
        format!("{}-of-{}-", self.index, self.count)
    }

    /// The shard of this task of a Slurm job array, or `None` outside an array. `variable` looks up
    /// an environment variable.
    ///
    /// Task ids may start anywhere and have any step: in `--array=1-5:2`, task 5 is shard 2/3. An
    /// array with gaps, such as `--array=1,2,7`, is an error, since no task can tell its index.
    pub fn from_slurm(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let number = |name: &str| parse_number(&variable(&format!("SLURM_ARRAY_TASK_{name}"))?);
        let Some(task_id) = number("ID") else {
            return Ok(None);
        };
        let Some(count) = number("COUNT") else {
            return Ok(None);
        };
        let first_id = number("MIN").unwrap_or(0);
        let step = number("STEP").unwrap_or(1).max(1);
        let has_gaps = number("MAX").is_some_and(|last_id| {
            let count_without_gaps = last_id.saturating_sub(first_id) / step + 1;
            count_without_gaps != count
        });

        if !has_gaps && task_id >= first_id {
            let index = (task_id - first_id) / step;
            if index < count {
                return Ok(Some(Self { index, count }));
            }
        }
        Err(format!(
            "the job array's indices have gaps; give each task its {} I/N",
            Control::Shard
        ))
    }
}

/// A whole number with any spaces around it, or `None` for any other text.
fn parse_number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const PROBLEM: &str = "a shard is I/N with I from 0 to N-1, such as 0/8";
        let (index, count) = text.split_once('/').ok_or(PROBLEM)?;
        let index = parse_number(index).ok_or(PROBLEM)?;
        let count = parse_number(count).ok_or(PROBLEM)?;
        if index >= count || count > MAX_SHARDS {
            return Err(PROBLEM);
        }
        Ok(Self { index, count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_array([id, count, min, max, step]: [u64; 5]) -> Result<Option<Shard>, String> {
        Shard::from_slurm(|name| {
            let value = match name {
                "SLURM_ARRAY_TASK_ID" => id,
                "SLURM_ARRAY_TASK_COUNT" => count,
                "SLURM_ARRAY_TASK_MIN" => min,
                "SLURM_ARRAY_TASK_MAX" => max,
                "SLURM_ARRAY_TASK_STEP" => step,
                _ => return None,
            };
            Some(value.to_string())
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
