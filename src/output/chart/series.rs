//! One run's operators, as the charts take them.

use crate::analysis::{OpRow, Summary};

/// On a roofline, this many of a run's rows get a mark each, and a page lists them. The shorter
/// rows merge where they overlap.
pub(crate) const LINKED_ROWS: usize = 600;

/// One run in a chart. Some charts overlay several runs.
pub(crate) struct Series<'a> {
    pub name: &'a str,
    pub summary: &'a Summary,
    /// The rows of the operator table, longest first.
    pub rows: &'a [OpRow],
}

impl Series<'_> {
    /// Whether any row has a known GB/s. Without such a row there is no roofline.
    pub fn has_rates(&self) -> bool {
        self.rows.iter().any(|row| row.gb_s > Some(0.0))
    }

    /// The number of steps that the rows' times are summed over.
    pub(super) fn step_count(&self) -> f64 {
        let average = self.summary.per_step.as_ref();
        average.map_or(1, |average| average.steps) as f64
    }
}
