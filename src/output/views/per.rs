//! Whether sums are shown per step, or for the whole run.

use super::calls_in_a_step;
use crate::output::document::Cell;
use crate::units::{counted, duration, figure, quantity};

/// The number of steps by which a table or chart divides its sums.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Per {
    steps: usize,
}

impl Per {
    pub const RUN: Self = Self { steps: 1 };

    /// Per step, wherever the first screen describes a step.
    #[cfg(feature = "charts")]
    pub fn of(summary: &crate::analysis::Summary) -> Self {
        Self {
            steps: super::headlines::steps_shown(summary),
        }
    }

    pub fn in_words(self) -> &'static str {
        if self == Self::RUN {
            "for the whole run"
        } else {
            "per step"
        }
    }

    /// A sentence for a table or chart.
    #[cfg(feature = "charts")]
    pub fn note(self) -> String {
        format!("Times and counts are {}.", self.in_words())
    }

    pub fn share_of(self, sum: f64) -> f64 {
        sum / self.steps as f64
    }

    pub fn duration(self, sum_us: f64) -> String {
        duration(self.share_of(sum_us))
    }

    /// Such as `4 calls`, or `2.50 calls` if the steps differ.
    pub fn counted(self, sum: u64, noun: &str) -> String {
        if sum.is_multiple_of(self.steps as u64) {
            counted(sum as usize / self.steps, noun)
        } else {
            format!("{} {noun}s", figure(self.share_of(sum as f64)))
        }
    }

    pub fn time(self, sum_us: impl Into<Option<f64>>) -> Cell {
        Cell::time(sum_us.into().map(|sum_us| self.share_of(sum_us)))
    }

    pub fn calls(self, sum: impl Into<Option<u64>>) -> Cell {
        match sum.into() {
            Some(calls) => calls_in_a_step(calls, self.steps),
            None => Cell::count(None),
        }
    }

    pub fn quantity(self, sum: Option<u64>, unit: &str) -> Cell {
        Cell::number(sum.map(|sum| self.share_of(sum as f64)), |value| {
            quantity(value, unit)
        })
    }
}
