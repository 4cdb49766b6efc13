//! Each command's rows as a [`Document`](super::document::Document), for people.
//!
//! A view chooses, words and lays out what an analysis found. The terminal, notebooks and report
//! pages all show these documents.

pub(crate) mod comms;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod diff_comment;
pub(crate) mod explain;
pub(crate) mod fix;
pub(crate) mod headlines;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod kernels;
pub(crate) mod layer;
pub(crate) mod memory;
pub(crate) mod op_labels;
pub(crate) mod ops;
pub(crate) mod path;
mod per;
pub(crate) mod plan;
pub(crate) mod runs;
pub(crate) mod serving;
pub(crate) mod steps;
pub(crate) mod summary;

pub(crate) use per::Per;

use crate::output::document::Cell;
use crate::units::{counted, duration, figure};

/// With one decimal, a smaller fraction than this would read as 0.0% or 0.1%.
const MIN_FRACTION_FOR_ONE_DECIMAL: f64 = 0.001;

/// Spells a share of a device's peak, such as MFU: `41.3%`, with `≥` for a lower bound and `≤` for
/// an upper bound. A figure that may be wrong in both directions gets `≈`.
pub(crate) fn utilisation(fraction: f64, is_lower_bound: bool, is_upper_bound: bool) -> String {
    let percent = if fraction < MIN_FRACTION_FOR_ONE_DECIMAL {
        figure(fraction * 100.0)
    } else {
        format!("{:.1}", fraction * 100.0)
    };
    match (is_lower_bound, is_upper_bound) {
        (true, true) => format!("≈{percent}%"),
        (true, false) => format!("≥{percent}%"),
        (false, true) => format!("≤{percent}%"),
        (false, false) => format!("{percent}%"),
    }
}

/// Spells a change of time: `42.0 → 33.1 ms`. The first time keeps its unit only if that differs.
pub(crate) fn before_and_after(before_us: f64, after_us: f64) -> String {
    let before = duration(before_us);
    let after = duration(after_us);
    let unit = after.rfind(' ').map_or("", |blank| &after[blank..]);
    format!("{} → {after}", before.strip_suffix(unit).unwrap_or(&before))
}

/// The mean number of calls in a step. If that is no whole number, the steps differ, and the calls of
/// all steps are given, as in `3 calls in 4 steps`.
pub(crate) fn calls_in_a_step(calls: u64, steps: usize) -> Cell {
    /// From this many calls in a step on, rounding hides nothing.
    const MIN_ROUNDED_CALLS: u64 = 10;

    let mean = calls as f64 / steps as f64;
    if calls.is_multiple_of(steps as u64) || mean >= MIN_ROUNDED_CALLS as f64 {
        return Cell::count(mean.round() as u64);
    }
    Cell::text(format!(
        "{} in {steps} steps",
        counted(calls as usize, "call")
    ))
    .sorted_by(mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_names_a_shared_unit_once() {
        assert_eq!(before_and_after(42_000.0, 33_100.0), "42.0 → 33.1 ms");
        assert_eq!(before_and_after(1_200.0, 900.0), "1.20 ms → 900 µs");
    }

    #[test]
    fn a_tiny_utilisation_is_not_shown_as_none() {
        assert_eq!(utilisation(0.00046, false, false), "0.046%");
        assert_eq!(utilisation(0.413, true, false), "≥41.3%");
    }
}
