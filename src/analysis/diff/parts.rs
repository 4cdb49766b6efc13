//! Explains the change of a step's time in parts that add up to it.
//!
//! ```text
//! part              base      new    change
//! idle             50 ms    20 ms    -30 ms
//! communication    10 ms    12 ms     +2 ms    only what no compute hides
//! matmul           70 ms    65 ms     -5 ms
//! norm             25 ms    25 ms
//! overlap          -5 ms    -2 ms     +3 ms    kernels that ran side by side count twice above
//! step            150 ms   120 ms    -30 ms
//! ```

use super::metrics::Metrics;
use crate::names::Family;
use serde::Serialize;

/// Less than a nanosecond is an error of rounding.
const MIN_PART_US: f64 = 0.001;

/// The time per step of each family, in microseconds.
pub(super) type FamilyTimes = [f64; Family::ALL.len()];

/// One part of the mean step, in both runs.
#[derive(Serialize)]
pub(crate) struct DiffPart {
    /// `idle`, `communication`, `copies`, `overlap` or a family. If a side is a saved summary, which
    /// has no families, they are all one part, `compute`.
    pub name: &'static str,
    #[serde(skip)]
    pub words: &'static str,
    pub base_us: f64,
    pub new_us: f64,
    pub change_us: f64,
}

/// The parts, with the largest change first. There are none if a run's step is unknown.
pub(super) fn parts(
    metrics: [&Metrics; 2],
    families: [Option<FamilyTimes>; 2],
) -> Option<Vec<DiffPart>> {
    let both =
        |figure: fn(&Metrics) -> Option<f64>| Some([figure(metrics[0])?, figure(metrics[1])?]);
    let span = both(|run| run.span_us)?;
    let mut parts = vec![
        part("idle", "idle time", both(|run| run.idle_us)?),
        part(
            "communication",
            "exposed communication",
            both(|run| run.exposed_comm_us)?,
        ),
    ];
    if let Some(copies) = both(|run| run.exposed_transfer_us) {
        parts.push(part("copies", "exposed copies", copies));
    }

    let mut rest = ("compute", "compute");
    if let [Some(base), Some(new)] = families {
        for family in Family::ALL {
            let times = [base[family as usize], new[family as usize]];
            let words = if family == Family::Other {
                "other operators"
            } else {
                family.in_words()
            };
            parts.push(part(family.name(), words, times));
        }
        rest = ("overlap", "overlap of kernels");
    }
    let base_rest = span[0] - parts.iter().map(|part| part.base_us).sum::<f64>();
    let new_rest = span[1] - parts.iter().map(|part| part.new_us).sum::<f64>();
    parts.push(part(rest.0, rest.1, [base_rest, new_rest]));

    parts.retain(|part| part.base_us.abs().max(part.new_us.abs()) >= MIN_PART_US);
    parts.sort_by(|a, b| b.change_us.abs().total_cmp(&a.change_us.abs()));
    Some(parts)
}

fn part(name: &'static str, words: &'static str, [base_us, new_us]: [f64; 2]) -> DiffPart {
    DiffPart {
        name,
        words,
        base_us,
        new_us,
        change_us: new_us - base_us,
    }
}
