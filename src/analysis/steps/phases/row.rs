//! The row of the table of phases, and the mean of such rows over the steps.

use crate::run::Phase;
use crate::table::table_row;
use crate::trace::FastIndexMap;
use crate::units::ratio;
use serde::Serialize;

table_row! {
    /// One phase, or one of the user's ranges, on the busiest device. The row describes either one
    /// step or the mean step, so its counts need not be whole numbers.
    #[derive(Clone, Debug, Default, Serialize)]
    #[non_exhaustive]
    pub struct PhaseRow {
        /// The rank that recorded the step, as the trace's metadata gives it.
        pub rank: Option<u64>,
        /// The step's number. It is `None` for the mean step, and if no steps were found.
        pub step: Option<u64>,
        /// The name of a range, or one of the phases `data`, `forward`, `backward` and
        /// `optimizer`. Together, the four phases hold all work once.
        pub phase: String,
        /// Whether the row is of a range that the user marked, and so overlaps the phases.
        pub is_range: bool,
        /// The host's time in the phase, in microseconds. Waits for the GPU are left out or, in a
        /// trace without a GPU, waits for collectives.
        pub host_us: f64,
        /// The time of the work that was launched in the phase, in microseconds. Communication and
        /// copies to or from the host are left out.
        pub time_us: f64,
        /// The time for which the device is idle while the host is in the phase, in microseconds.
        pub idle_us: f64,
        /// The time of the collectives that were launched in the phase, in microseconds.
        pub communication_us: f64,
        /// The mean time from a launch to the start of its kernel, in microseconds. It shows how
        /// far the host runs ahead of the GPU.
        pub lead_us: Option<f64>,
        /// The number of kernels and copies that were launched in the phase. In a trace without a
        /// GPU, each uninterrupted piece of an operator's own time counts as one.
        pub launches: f64,
        /// The number of collectives that were launched in the phase.
        pub collectives: f64,
        /// The bytes that the phase's modeled work reads and writes. It is `None` if none of
        /// the work is modeled.
        pub bytes: Option<f64>,
        /// The FLOPs of the phase's modeled matmuls, convolutions, attention and recurrent layers.
        pub matmul_flops: Option<f64>,
    }
}

/// Returns the phases of the mean step, in their order, and then the ranges.
///
/// The sums of `rows` are divided by the number of `steps`, so a step in which a phase has no row
/// counts as zero.
pub(crate) fn mean_phases(rows: &[PhaseRow], steps: usize) -> Vec<PhaseRow> {
    let mut rows_by_name: FastIndexMap<&str, Vec<&PhaseRow>> = FastIndexMap::default();
    for row in rows {
        rows_by_name.entry(&row.phase).or_default().push(row);
    }
    let mut means: Vec<PhaseRow> = rows_by_name
        .values()
        .map(|rows| mean_row(rows, steps as f64))
        .collect();
    means.sort_by_key(|row| position_in_step(&row.phase));
    means
}

/// Orders the phases as a step runs them, and puts all ranges last.
fn position_in_step(name: &str) -> usize {
    let position = Phase::ALL.iter().position(|&phase| name == phase);
    position.unwrap_or(usize::MAX)
}

/// Averages the `rows` of one phase or range, of which there must be at least one.
fn mean_row(rows: &[&PhaseRow], steps: f64) -> PhaseRow {
    let launches = sum(rows, |row| row.launches) / steps;
    // The lead is a mean over launches, so each step counts by its number of launches.
    let total_lead_us = sum_of_known(rows, |row| Some(row.lead_us? * row.launches));
    PhaseRow {
        step: None,
        host_us: sum(rows, |row| row.host_us) / steps,
        time_us: sum(rows, |row| row.time_us) / steps,
        idle_us: sum(rows, |row| row.idle_us) / steps,
        communication_us: sum(rows, |row| row.communication_us) / steps,
        lead_us: total_lead_us.and_then(|total| ratio(total, launches * steps)),
        launches,
        collectives: sum(rows, |row| row.collectives) / steps,
        bytes: sum_of_known(rows, |row| row.bytes).map(|total| total / steps),
        matmul_flops: sum_of_known(rows, |row| row.matmul_flops).map(|total| total / steps),
        ..rows[0].clone()
    }
}

fn sum(rows: &[&PhaseRow], figure: fn(&PhaseRow) -> f64) -> f64 {
    rows.iter().map(|row| figure(row)).sum()
}

/// Sums a figure over the rows that have it. Returns `None` if no row has it.
fn sum_of_known(rows: &[&PhaseRow], figure: fn(&PhaseRow) -> Option<f64>) -> Option<f64> {
    let known = rows.iter().filter_map(|row| figure(row));
    known.reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(phase: &str, launches: f64, lead_us: f64) -> PhaseRow {
        PhaseRow {
            phase: phase.to_owned(),
            launches,
            lead_us: Some(lead_us),
            ..PhaseRow::default()
        }
    }

    #[test]
    fn a_phase_that_one_step_lacks_is_averaged_over_all_steps() {
        let means = mean_phases(&[row("optimizer", 10.0, 0.0)], 2);
        assert_eq!(means[0].launches, 5.0);
    }

    #[test]
    fn the_lead_is_weighted_by_launches() {
        let means = mean_phases(&[row("forward", 1.0, 100.0), row("forward", 3.0, 20.0)], 2);
        assert_eq!(means[0].lead_us, Some((100.0 + 3.0 * 20.0) / 4.0));
    }

    #[test]
    fn phases_come_in_their_order_and_before_ranges() {
        let rows = ["my_range", "backward", "data"].map(|name| row(name, 1.0, 0.0));
        let means = mean_phases(&rows, 1);
        let names: Vec<&str> = means.iter().map(|row| row.phase.as_str()).collect();
        assert_eq!(names, ["data", "backward", "my_range"]);
    }
}
